"""Reading a CSV file into checked rows."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from runner.errors import Invalid
from runner.runs.starting import checked_name

M = TypeVar("M", bound=BaseModel)
MOST_LISTED = 20


@dataclass(frozen=True)
class Row(Generic[M]):
    line: int
    key: str | None
    value: M


def read(path: Path, model: type[M], *, key: str | None = None) -> list[Row[M]]:
    """Every row, or an error that lists the bad ones. A blank cell is a missing value."""
    rows, problems = [], {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, strict=True)
            required = [name for name, field in model.model_fields.items() if field.is_required()]
            if missing := [name for name in [*required, *filter(None, [key])] if name not in (reader.fieldnames or ())]:
                raise Invalid(f"{path.name} has no column called {', '.join(missing)}.")
            for cells in reader:
                try:
                    rows.append(_row(reader.line_num, cells, model, key))
                except Invalid as error:
                    problems[reader.line_num] = error.message
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise Invalid(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if problems:
        raise Invalid(listed(f"Nothing was taken from {path.name}, since it has bad rows", problems))
    return rows


def listed(heading: str, problems: dict[int, str]) -> str:
    lines = [f"  line {line}: {problem}" for line, problem in list(problems.items())[:MOST_LISTED]]
    more = [f"  and {len(problems) - MOST_LISTED:,} more"] if len(problems) > MOST_LISTED else []
    return "\n".join([f"{heading}:", *lines, *more])


def _row(line: int, cells: dict[str | None, str], model: type[M], key: str | None) -> Row[M]:
    if None in cells:
        raise Invalid("It has more cells than the header.")
    values = {name: cell for name, cell in cells.items() if name in model.model_fields and cell}
    try:
        return Row(line, checked_name(key, cells[key] or "") if key else None, model.model_validate(values))
    except ValidationError as error:
        raise Invalid.from_validation(error) from None
