"""Excel workbooks."""

import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from functools import lru_cache, partial
from typing import IO, Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from console.imports import limits
from console.imports.files.records import Cell, Number, Record, Sheet, tidy
from runner.errors import Invalid, SignoffError, TooLarge

LAST_ROW = 1_048_576  # Excel's own
_LOADED_WHOLE = ("styles.xml", "workbook.xml", "[Content_Types].xml", "core.xml", "custom.xml")
_FILLED_ROW = re.compile(rb"</(?:v|is)>(?<!<v></v>)</c></row>")
_SHOWN_CURRENCY = re.compile(r"\[\$([^\]-]+)|\"\s*([A-Z]{3}|[A-Z]{0,2}\$)\s*\"|(?<!\[)([$£€¥₹₩])")

# They concern features that are lost on saving, and nothing is saved here.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


@contextmanager
def open_sheets(file: IO[bytes]) -> Iterator[list[Sheet]]:
    with _as_refusal(), ZipFile(file) as archive:
        _refuse_huge(archive)
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        yield [Sheet(partial(_records, sheet), name=sheet.title) for sheet in visible]


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except SignoffError:
        raise
    except Exception as error:  # openpyxl meets damage with errors of every kind
        raise Invalid("This is not an .xlsx workbook, or it is damaged. Save it again as .xlsx or CSV.") from error


def _refuse_huge(archive: ZipFile) -> None:
    """Before any XML is parsed. `zipfile` never unpacks more than a part declares."""
    sizes = {part.filename: part.file_size for part in archive.infolist()}
    bounds: list[tuple[str, str | tuple[str, ...], int]] = [
        ("contents", "", limits.MOST_UNPACKED),
        ("texts", "sharedStrings.xml", limits.MOST_SHARED_TEXT),
        ("styles and settings", _LOADED_WHOLE, limits.MOST_STYLES),
    ]
    for what, ending, most in bounds:
        if (size := sum(size for name, size in sizes.items() if name.endswith(ending))) > most:
            raise TooLarge(
                f"The workbook's {what} unpack to {size / limits.MB:,.0f} MB, and the limit is "
                f"{most // limits.MB} MB. Save the sheet as CSV, or split it."
            )
    for name in sizes:
        if re.search(r"worksheets/[^/]+\.xml$", name):
            with archive.open(name) as part:
                _refuse_long(part)


def _refuse_long(sheet: IO[bytes]) -> None:
    """A rough count that errs low, and is a hundred times quicker than reading the rows."""
    rows = 0
    while chunk := sheet.read(limits.LONGEST_ROW):
        if len(chunk) == limits.LONGEST_ROW and b"row" not in chunk and (b"</c>" in chunk or b"<" not in chunk):
            raise limits.too_long_a_row()
        rows += len(_FILLED_ROW.findall(chunk))
        if rows > limits.MOST_ROWS + limits.HEADER_WITHIN:
            raise limits.too_many_rows()


def _records(sheet: Any) -> Generator[Record, None, None]:
    sheet.reset_dimensions()  # some programs declare one cell, and others a million rows
    with _as_refusal(), closing(sheet.iter_rows()) as rows:
        for number, row in zip(range(1, LAST_ROW + 1), rows, strict=False):
            cells = [_cell(cell) for cell in row[: limits.MOST_COLUMNS]]
            if any(cells):
                yield Record(number, cells)


def _cell(cell: Any) -> Cell:
    match value := cell.value:
        case None:
            return ""
        case str():
            return tidy(unescape(value) if "_x" in value else value)
        case bool():
            return str(value).lower()
        case int() | float():
            # Excel keeps 15 digits. What lies beyond them is the noise in 0.1 + 0.2.
            text = str(value) if isinstance(value, int) else f"{Decimal(f'{value:.15g}'):f}"
            width, currency = _format(cell.number_format)
            return Number(text.zfill(width), currency)
        case _:
            return str(value)  # a date, in ISO's order


@lru_cache(maxsize=1000)
def _format(pattern: str) -> tuple[int, str]:
    """What a number format adds to what the reader sees: leading zeros, or a currency."""
    shown = _SHOWN_CURRENCY.search(re.sub("_.", "", pattern))  # `_€` is only a gap as wide as the sign
    return len(pattern) if set(pattern) == {"0"} else 0, "".join(shown.groups("")) if shown else ""
