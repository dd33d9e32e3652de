"""Finding known values in text."""

import json
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

MASK = "[masked]"
SHORTEST = 4  # a shorter value would match all over the place
_END = 23  # how much of each end of a long value Pydantic's errors quote
_FEW = 64


class Phrases:
    """Values to keep out of text. A search costs what the text is worth, however many they are."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._spellings: set[str] = set()
        self._lengths: dict[str, frozenset[int]] = {}  # of the spellings, by their first characters

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def add(self, value: str) -> None:
        if value in self._values:
            return
        for spelling in map(_folded, _spellings(value.strip())):
            self._spellings.add(spelling)
            start = spelling[:SHORTEST]
            self._lengths[start] = self._lengths.get(start, frozenset()) | {len(spelling)}
        self._values.add(value)

    def mask(self, text: str) -> str:
        parts, shown_from = [], 0
        for start, end in sorted(self._spans(_folded(text))):
            if start >= shown_from:
                parts += [text[shown_from:start], MASK]
            shown_from = max(shown_from, end)
        return "".join([*parts, text[shown_from:]])

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for at in self._starts(text):
            for length in self._lengths[text[at : at + SHORTEST]]:
                if text[at : at + length] in self._spellings:
                    yield at, at + length

    def _starts(self, text: str) -> Iterator[int]:
        if len(self._lengths) > _FEW:
            yield from (at for at in range(len(text)) if text[at : at + SHORTEST] in self._lengths)
            return
        for start in list(self._lengths):  # a copy, since another thread may be adding
            at = -1
            while (at := text.find(start, at + 1)) >= 0:
                yield at


def _spellings(value: str) -> set[str]:
    """The value as it is, and as reprs, JSON, addresses and shortened errors write it."""
    if len(value) < SHORTEST:
        return set()
    raw = value.encode(errors="replace")
    escaped = {repr(value)[1:-1], repr(raw)[2:-1], json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    ends = {value[:_END], value[-_END:]} if len(value) > 2 * _END else set()
    return {value, quote(raw), quote_plus(raw), *escaped, *ends}


def _folded(text: str) -> str:
    """In lower case, with every character in its place."""
    return text.replace("İ", "i").lower().replace("ς", "σ")  # noqa: RUF001
