"""CSV and TSV."""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import IO

from console.imports import limits
from console.imports.files.records import Record, Sheet, tidy
from runner.errors import Invalid

SEPARATORS = ",;\t|"
UNREADABLE = "The file is not text in UTF-8, UTF-16 or Windows-1252. Save it as .xlsx or as CSV UTF-8."
OPEN_QUOTE = 'A quotation mark (") opens a cell and is not closed, or a cell is too long.'
_BYTES = "latin-1"  # gives each byte back unchanged
_SEPARATOR_LINE = re.compile(r'"?sep=([,;\t|:^~])"?[,;\s]*', re.IGNORECASE)


def sheets(file: IO[bytes], start: bytes) -> list[Sheet]:
    encoding = _encoding(start)
    with closing(_lines(file, encoding)) as lines:
        declared = _SEPARATOR_LINE.fullmatch(next(lines, "").rstrip("\r\n"))
    separators = declared[1] if declared else SEPARATORS
    return [Sheet(partial(_records, file, encoding, each), separator=each) for each in separators]


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = start[:200:2].count(0), start[1:200:2].count(0)
    if abs(even - odd) > len(start[:200]) / 4:  # UTF-16 with no mark: every other byte of a header is zero
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\0-\x08]", start)) > len(start) / 50 + 5 and not start.split(b"\n")[0].isascii():
        raise Invalid(UNREADABLE)
    return _BYTES


def _lines(file: IO[bytes], encoding: str) -> Generator[str, None, None]:
    file.seek(0)
    stream = io.TextIOWrapper(file, encoding, newline="")
    try:
        while line := stream.readline(limits.LONGEST_ROW):
            if len(line) == limits.LONGEST_ROW:
                raise limits.too_long_a_row()
            yield (_decoded(line) if encoding == _BYTES and not line.isascii() else line).lstrip("\ufeff")
    except UnicodeError:
        raise Invalid(UNREADABLE) from None
    finally:
        stream.detach()  # or the file would be closed with it


def _decoded(line: str) -> str:
    """Line by line, since files that were joined together may hold both encodings."""
    data = line.encode(_BYTES)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252")


def _records(file: IO[bytes], encoding: str, separator: str) -> Generator[Record, None, None]:
    with closing(_lines(file, encoding)) as lines:
        feed, number = _Feed(lines), 1
        reader = csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            feed.taken.clear()
            try:
                record = Record(number, [tidy(cell) for cell in next(reader)])
            except StopIteration:
                return
            except csv.Error:
                record = _by_itself(number, feed.keep_first(), separator)
            number += len(feed.taken)
            if any(record.cells):
                yield record


def _by_itself(number: int, line: str, separator: str) -> Record:
    """A line that breaks the rules of quoting, as `"Great" she said` does, is read if its quotes pair up."""
    if line.count('"') % 2 or len(line) > csv.field_size_limit():
        return Record(number, [line[:100]], OPEN_QUOTE)
    return Record(number, [tidy(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))])


class _Feed:
    """Lines for `csv` that can be taken back, so that a stray quote does not swallow the rows below it."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.lines = lines
        self.taken: list[str] = []
        self.returned: deque[str] = deque()

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        self.taken.append(self.returned.popleft() if self.returned else next(self.lines))
        return self.taken[-1]

    def keep_first(self) -> str:
        self.returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0]
