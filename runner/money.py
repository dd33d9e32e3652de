"""Exact amounts, in each currency's own ISO 4217 decimal places."""

from decimal import Decimal

from babel.numbers import format_currency
from iso4217 import Currency

LARGEST = Decimal(10) ** 14


def places(currency: str) -> int:
    try:
        exponent: int | None = Currency(currency).exponent
    except ValueError:
        exponent = None
    if exponent is None:
        raise ValueError(f"{currency!r} is not an ISO 4217 currency code such as GBP, EUR or JPY")
    return exponent


def exact(amount: Decimal, currency: str) -> Decimal:
    """The same amount, written with the currency's places. Never rounds: an amount that does not fit is an error."""
    digits = places(currency)
    if not amount.is_finite() or amount.copy_abs() >= LARGEST:
        raise ValueError(f"{amount} is too large to be an amount of money")
    written = amount.quantize(Decimal(1).scaleb(-digits))
    if written != amount:
        raise ValueError(f"{amount} has too many decimal places: {currency} has {digits or 'none'}")
    return written


def display(amount: Decimal, currency: str) -> str:
    """For people: "£64.50". An amount that is not valid money is shown as it is, never rounded."""
    try:
        digits = places(currency)
        amount = exact(amount, currency)
    except ValueError:
        return f"{amount} {currency}".strip()
    # Babel's own places differ from ISO's for some currencies, and it would round to them.
    pattern = "¤#,##0." + "0" * digits if digits else "¤#,##0"
    return format_currency(amount, currency, pattern, locale="en", currency_digits=False)


def to_minor(amount: Decimal, currency: str) -> int:
    """Whole pence, cents or yen."""
    return int(exact(amount, currency).scaleb(places(currency)))


def from_minor(units: int, currency: str) -> Decimal:
    return Decimal(units).scaleb(-places(currency))
