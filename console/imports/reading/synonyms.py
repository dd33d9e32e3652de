"""Everyday headers for the common fields. Case, accents, spaces and punctuation do not count."""

Synonyms = dict[str, str]  # by field: separated by commas, the likeliest first

_COMMON: Synonyms = {
    "order": "order number, order no, order nr, order num, order id, order ref, order reference, invoice, "
    "invoice number, invoice no, invoice id, bestellnummer, bestellnr, bestellung, auftragsnummer, commande, "
    "numero de commande, no de commande, n commande, pedido, numero de pedido, ordine, ordernummer, bestelnummer",
    "currency": "currency code, ccy, curr, cur, iso currency, wahrung, waehrung, devise, moneda, divisa, valuta",
    "reason": "refund reason, reason for refund, return reason, reason for return, customer reason, why, comment, "
    "comments, note, notes, grund, begrundung, motif, raison, motivo, reden",
    "customer": "customer name, client, client name, buyer, buyer name, billing name, full name, name, customer id, "
    "customer number, customer no, client id, kunde, kundenname, cliente, klant",
    "paid_at": "paid on, date paid, paid date, payment date, date of payment, payment time, order date, purchase date, "
    "invoice date, date, date time, created at, created, timestamp, bezahlt am, zahlungsdatum, bestelldatum, datum, "
    "date de paiement, fecha de pago, fecha",
    "email": "email address, customer email, buyer email, billing email, contact email, mail, email adresse, courriel",
    "payment_id": "payment intent, payment intent id, charge id, payment reference, payment ref, transaction id",
}
_AMOUNT = "betrag, montant, importe, importo, bedrag, amt"

# What an order came to, and what was refunded before, are not what is asked for now.
FOR_REQUESTS = _COMMON | {
    "request_id": "request number, request no, request nr, request ref, request reference, refund id, "
    "refund request id, idempotency key",
    "amount": "refund amount, amount to refund, requested amount, amount requested, requested refund, refund amt, "
    f"refund value, to refund, refund, erstattungsbetrag, montant a rembourser, {_AMOUNT}",
}
FOR_ORDERS = _COMMON | {
    "amount": "amount paid, paid amount, total paid, payment amount, order amount, order total, order value, total, "
    f"total amount, grand total, total price, invoice total, gesamtbetrag, {_AMOUNT}",
}
