import io
import json

import pytest
from django.core.management import call_command
from openpyxl import Workbook


@pytest.fixture
def command(cast, tmp_path):
    """`command("load-orders", content=...)` saves the content as a file, and gives what the command printed."""

    def run(*words, content, flags=()):
        path, printed = tmp_path / "sample.csv", io.StringIO()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        run.warnings = io.StringIO()
        call_command(*words, str(path), "--tenant", "shop", *flags, stdout=printed, stderr=run.warnings)
        return printed.getvalue()

    return run


@pytest.fixture
def importing(command):
    return lambda content, *flags, graph="refund": command(
        "import", graph, content=content, flags=["--as", "rosa", *flags]
    )


@pytest.fixture
def loading(command):
    return lambda content, *flags: command("load-orders", content=content, flags=flags)


@pytest.fixture
def read(importing):
    """The requests in a file, as `--dry-run` prints them."""

    def rows(content, *flags, **options):
        return [json.loads(line) for line in importing(content, "--dry-run", *flags, **options).splitlines()]

    return rows


@pytest.fixture
def workbook():
    """`workbook(Sheet=rows)` is its bytes. A cell given as `(value, format)` has that number format."""

    def save(**sheets):
        book, saved = Workbook(), io.BytesIO()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for line, row in enumerate(rows, 1):
                for column, cell in enumerate(row, 1):
                    value, pattern = cell if isinstance(cell, tuple) else (cell, None)
                    made = sheet.cell(line, column, value)
                    made.number_format = pattern or made.number_format
        book.save(saved)
        return saved.getvalue()

    return save
