"""Stripe's whole-number amounts, which are not always ISO 4217's minor units: https://docs.stripe.com/currencies"""

from decimal import Decimal

from runner import Refused, money

_PLACES = {
    **dict.fromkeys(["BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "PYG", "RWF"], 0),
    **dict.fromkeys(["VND", "VUV", "XAF", "XOF", "XPF"], 0),
    "MGA": 0,  # ISO gives it two
    **dict.fromkeys(["ISK", "UGX"], 2),  # ISO gives them none
    **dict.fromkeys(["BHD", "JOD", "KWD", "OMR", "TND"], 3),
}


def to_units(amount: Decimal, currency: str) -> int:
    """Never rounds: an amount that Stripe cannot express is refused."""
    places = _places(currency)
    units, step = amount.scaleb(places), 10 if places == 3 else 1  # of three places, the last must be 0
    if units % step:
        smallest = money.display(Decimal(step).scaleb(-places), currency)
        raise Refused(f"Stripe cannot refund {money.display(amount, currency)}: it takes only multiples of {smallest}.")
    return int(units)


def from_units(units: int, currency: str) -> Decimal:
    return money.exact(Decimal(units).scaleb(-_places(currency)), currency)


def _places(currency: str) -> int:
    if currency not in _PLACES and money.places(currency) != 2:  # a guess could be out by a factor of ten or more
        raise Refused(f"Signoff does not know how Stripe counts {currency}, so it cannot refund it.")
    return _PLACES.get(currency, 2)
