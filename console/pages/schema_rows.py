"""A list of models in a form: one row of fields for each item that might be given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from console.pages.schema_forms import Field


@dataclass(eq=False)
class Row:
    fields: list["Field"] = field(default_factory=list, repr=False)
    is_extra: bool = False  # folded away until it is asked for

    @property
    def is_filled(self) -> bool:
        return any(each.value.strip() for each in self.fields)


@dataclass(eq=False)
class Rows:
    path: tuple[str, ...]  # of the list, and empty if it is the whole answer
    required: bool
    rows: list[Row] = field(default_factory=list, repr=False)

    def close_gaps(self) -> None:
        """Move what was typed up past blank rows, so that a problem with the second item is shown in the second row."""
        typed = [[each.value for each in row.fields] for row in self.rows if row.is_filled]
        for index, row in enumerate(self.rows):
            for place, each in enumerate(row.fields):
                each.value = typed[index][place] if index < len(typed) else ""

    def as_list(self, values: Any) -> Any:
        """`values`, with this list in place of its items by index."""
        return _listed(values, self.path) if self.required or self.rows[0].is_filled else values


def _listed(values: dict[str, Any], path: Sequence[str]) -> Any:
    return values | {path[0]: _listed(values.get(path[0], {}), path[1:])} if path else list(values.values())
