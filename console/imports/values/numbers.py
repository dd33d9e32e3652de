"""Numbers, with either decimal mark, thousands separators and a currency sign."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from console.imports.files import Cell, Number
from console.imports.values import currencies

POINT, COMMA = "point", "comma"
LONGEST = 60


def _pattern(mark: str, groups: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?P<gap>[{groups} '])(?:\d{{3}}(?P=gap))*\d{{3}}"
    lakhs = rf"[1-9]\d?(?:[{groups}]\d\d)+[{groups}]\d{{3}}"
    whole = rf"\d*|{thousands}|{lakhs}"
    return re.compile(rf"(?P<whole>{whole})(?:[{mark}](?P<part>\d*))?(?P<power>[eE][+-]?\d\d?)?", re.ASCII)


_BY_MARK = {POINT: _pattern(".", ","), COMMA: _pattern(",", ".")}
_PARTS = re.compile(r"(?P<before>\D*?)(?P<digits>(?:(?<![^\W\d])[.,])?\d(?:.*\d)?)(?:[.,]-{1,2})?(?P<after>\D*)")
_LOOKALIKES = str.maketrans("\u2212\u2013\u2019", "--'")


class Written(NamedTuple):
    readings: dict[str, Decimal]  # by decimal mark: none, if it is not a number
    currency: str = ""


def read(cell: Cell) -> Written:
    if isinstance(cell, Number):
        currency = cell.currency if currencies.meanings(cell.currency) else ""
        return Written(dict.fromkeys(_BY_MARK, Decimal(cell.text)), currency)
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_LOOKALIKES)
    if len(text) > LONGEST or not (parts := _PARTS.fullmatch(text)):
        return Written({})
    around = f"{parts['before']} {parts['after']}"
    signs = re.sub(r"[-+()']", " ", around).split()
    if not all(map(currencies.meanings, signs)):
        return Written({})
    # Of "$5 USD", the code says more. Two signs that disagree say nothing that can be trusted.
    currency = min(signs, key=lambda sign: len(currencies.meanings(sign)), default="")
    if not all(set(currencies.meanings(currency)) <= set(currencies.meanings(sign)) for sign in signs):
        return Written({})
    minus = "-" if "-" in around or "(" in parts["before"] else ""
    readings = {}
    for mark, pattern in _BY_MARK.items():
        if found := pattern.fullmatch(parts["digits"]):
            whole = re.sub(r"\D", "", found["whole"])
            readings[mark] = Decimal(f"{minus}{whole}.{found['part'] or ''}{found['power'] or ''}")
    return Written(readings, currency)
