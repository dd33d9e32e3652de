"""Currency signs."""

import unicodedata
from functools import lru_cache

from babel import Locale

from runner import money

_DOLLARS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP BRL UYU DOP BBD BMD BND BSD BZD FJD JMD KYD NAD TTD XCD"
# Signs that currencies share, and those that English does not use. Babel knows the rest.
_LOCAL = {
    "$": _DOLLARS,
    "£": "GBP EGP GIP FKP SHP",
    "¥": "JPY CNY",
    "KR": "SEK NOK DKK ISK",
    "RS": "INR PKR LKR NPR",
    "FR": "CHF",
    "US$": "USD",
    "AU$": "AUD",
    "C$": "CAD",
    "S$": "SGD",
    "EURO": "EUR",
    "EUROS": "EUR",
    "ZŁ": "PLN",
    "KČ": "CZK",
    "FT": "HUF",
    "LEI": "RON",
    "R": "ZAR",
    "RM": "MYR",
    "RP": "IDR",
    "円": "JPY",
    "元": "CNY",
    "₺": "TRY",
    "₽": "RUB",
    "₴": "UAH",
    "₦": "NGN",
    "฿": "THB",
}
_SIGNS = {sign.upper(): code for code, sign in Locale("en").currency_symbols.items()} | _LOCAL


@lru_cache(maxsize=1000)
def meanings(sign: str) -> tuple[str, ...]:
    """The currencies that a sign or a code can stand for: none, if it is neither."""
    sign = unicodedata.normalize("NFKC", sign).upper().strip(" .")
    try:
        money.places(sign)
    except ValueError:
        return tuple(_SIGNS.get(sign, "").split())
    return (sign,)


def named_by(sign: str) -> str:
    """The currency that a sign means when nothing else is known. `$` names none."""
    codes = meanings(sign)
    return codes[0] if len(codes) == 1 or "GBP" in codes else ""
