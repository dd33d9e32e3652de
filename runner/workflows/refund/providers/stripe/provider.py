"""Stripe as a `Provider`."""

import time
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from uuid import UUID

from stripe import StripeClient

from runner import Call, NotFound, Refused, TryLater
from runner.workflows.refund.models import Order
from runner.workflows.refund.providers.base import Balance, Made
from runner.workflows.refund.providers.stripe import client, installation, units
from runner.workflows.refund.providers.stripe.refunds import Metadata, Refund
from runner.workflows.refund.state import Receipt

SEND_WITHIN_SECONDS = 30
PAGE = 100


class Stripe:
    name = "stripe"

    def __init__(self, key: str) -> None:
        self._key = key
        self.is_test_money = installation.is_test_key(key)

    def balance(self, order: Order) -> Balance:
        with client.connected(self._key) as api:
            paid = _paid(api, order)
            made = [refund for refund in _refunds(api, order) if not refund.has_failed]
        elsewhere = [refund for refund in made if refund.tenant != order.tenant.slug]
        figures = paid, sum(refund.amount for refund in made), sum(refund.amount for refund in elsewhere)
        return Balance(*(units.from_units(figure, order.currency) for figure in figures))

    def refund(self, call: Call, order: Order, amount: Decimal) -> Receipt:
        whole = units.to_units(amount, order.currency)
        self._check_payment(order)
        # Nothing here may differ between attempts: Stripe rejects a key that comes back with other parameters.
        ours = Metadata(signoff_key=call.key, signoff_run=str(call.run_id), signoff_tenant=call.tenant).model_dump()
        with client.connected(self._key) as api:
            made = api.v1.refunds.create(
                {"payment_intent": order.payment_id, "amount": whole, "metadata": ours}
                if _is_intent(order)
                else {"charge": order.payment_id, "amount": whole, "metadata": ours},
                {"idempotency_key": call.key},
            )
        return Refund.model_validate(made).receipt()

    def find(self, call: Call, order: Order) -> Receipt:
        with client.connected(self._key) as api:
            for refund in _refunds(api, order):
                # A run refunds once. One that a restore has set back may come to it by another way, so by another key.
                if refund.key == call.key or (refund.metadata and refund.metadata.signoff_run == str(call.run_id)):
                    return refund.receipt()
        raise NotFound

    def follow(self, order: Order, reference: str) -> Receipt:
        with client.connected(self._key) as api:
            return Refund.model_validate(api.v1.refunds.retrieve(reference)).receipt()

    def made_since(self, tenant: str, moment: datetime) -> list[Made]:
        with client.connected(self._key) as api:
            first = api.v1.refunds.list({"created": {"gte": int(moment.timestamp())}, "limit": PAGE})
            return [
                Made(refund.receipt(), refund.currency.upper(), UUID(ours.signoff_run), refund.payment_ids)
                for refund in map(Refund.model_validate, first.auto_paging_iter())
                if (ours := refund.metadata) and ours.signoff_tenant == tenant
            ]

    def _check_payment(self, order: Order) -> None:
        """A refund names no currency, so the payment's is checked first. A failure here has certainly paid nothing."""
        began = time.monotonic()
        try:
            with client.connected(self._key) as api:
                _paid(api, order)
        except client.NoClearAnswer as error:
            raise TryLater(f"Not sent, since the payment could not be read. {error}") from None
        # An answer that trickles in outlasts the timeouts, and the refund would leave after the send's deadline.
        if time.monotonic() - began > SEND_WITHIN_SECONDS:
            raise TryLater("Not sent, since Stripe took too long to show the payment.")


def _is_intent(order: Order) -> bool:
    if not order.payment_id:
        raise Refused(f"Order {order.number} has no payment_id, which Stripe needs. Load the order again with one.")
    if not order.payment_id.startswith(("pi_", "ch_", "py_")):
        raise Refused(f"The payment_id of order {order.number} is not a Stripe payment's: pi_, ch_ or py_.")
    return order.payment_id.startswith("pi_")


def _paid(api: StripeClient, order: Order) -> int:
    """What was captured, which may be less than was authorised."""
    if _is_intent(order):
        intent = api.v1.payment_intents.retrieve(order.payment_id)
        paid, currency = intent.amount_received, intent.currency.upper()
    else:
        charge = api.v1.charges.retrieve(order.payment_id)
        paid, currency = charge.amount_captured, charge.currency.upper()
    if currency != order.currency:
        raise Refused(f"Order {order.number} is in {order.currency}, but its Stripe payment is in {currency}.")
    return paid


def _refunds(api: StripeClient, order: Order) -> Iterator[Refund]:
    """Newest first. Refunds cannot be searched, so they are listed."""
    first = api.v1.refunds.list(
        {"payment_intent": order.payment_id, "limit": PAGE}
        if _is_intent(order)
        else {"charge": order.payment_id, "limit": PAGE}
    )
    return map(Refund.model_validate, first.auto_paging_iter())
