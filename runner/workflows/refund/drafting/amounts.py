"""Finding the amounts of money in English text."""

import re
import unicodedata
from decimal import Decimal

from runner import money

Amount = Decimal | str  # a figure in the currency in hand, or the words of any other amount

SIGN = r"[A-Z]{0,2}[$£¥€\u20a0-\u20c0]"
UNITS = {"pound": "£", "quid": "£", "dollar": "$", "buck": "$", "euro": "€", "yen": "¥", "rupee": "₹"}
UNIT = rf"(?i:(?:{'|'.join(UNITS)}|pence|cent|franc)s?)\b"
NUMBER = r"\d+(?:[,.]\d+)*"
IN_WORDS = re.compile(
    r"\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    rf"|hundred|thousand|million) {UNIT}",
    re.IGNORECASE,
)


def named_in(text: str, currency: str) -> set[Amount]:
    """A number is money if it has a currency's sign, code or name beside it, or has two decimal places."""
    symbol = unicodedata.normalize("NFKC", re.sub(r"[\d.,]+$", "", money.display(Decimal(1), currency))).strip()
    text = re.sub(rf"(?i)(?<![a-z]){currency}(?![a-z])", currency, text)
    figure = re.compile(
        rf"(?:(?P<before>{re.escape(symbol)}|{SIGN}|\b[A-Z]{{3}}) ?)?(?P<number>{NUMBER})"
        rf"(?P<scale>(?i:k|m|bn| thousand| million| billion)\b)?(?: ?(?P<after>{UNIT}|[A-Z]{{3}}\b|{SIGN})(?! ?\d))?"
    )
    found: set[Amount] = {words.lower() for words in IN_WORDS.findall(text)}
    for match in figure.finditer(text):
        marks = [mark for mark in match.group("before", "after") if mark and (mark == symbol or _is_currency(mark))]
        if marks or re.fullmatch(r"[\d,]+\.\d\d", match["number"]):
            is_ours = all(_means(mark, currency, symbol) for mark in marks)
            is_plain = not match["scale"] and re.fullmatch(r"\d+(,\d{3})*(\.\d+)?", match["number"])
            found.add(Decimal(match["number"].replace(",", "")) if is_ours and is_plain else match[0])
    return found


def _is_currency(mark: str) -> bool:
    """Three capitals may as well be "SKU"."""
    try:
        return bool(re.fullmatch(f"{SIGN}|{UNIT}", mark)) or money.places(mark) >= 0
    except ValueError:
        return False


def _means(mark: str, currency: str, symbol: str) -> bool:
    """For Canadian dollars, "CAD", "CA$", "$" and "dollars" all do."""
    return mark == currency or symbol.endswith(UNITS.get(mark.lower().removesuffix("s"), mark))
