"""Finding and paging rows, for the API and the pages alike."""

from typing import TypeVar
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet

from runner.errors import Invalid, Missing
from runner.models.fields import storable

M = TypeVar("M", bound=Model)


def one(rows: QuerySet[M], pk: UUID | str, what: str) -> M:
    """One answer for an id that is malformed, unknown, or not the reader's to see."""
    try:
        row = rows.filter(pk=pk).first()
    except ValidationError:
        row = None
    if row is None:
        raise Missing(f"There is no such {what}.")
    return row


def matching(rows: QuerySet[M], **filters: object) -> QuerySet[M]:
    """Filter by those of `filters` that were given."""
    given = {name: storable(value) if isinstance(value, str) else value for name, value in filters.items() if value}
    return rows.filter(**given)


def page(
    rows: QuerySet[M], cursor: str | None, limit: int, *, newest_first: bool = False
) -> tuple[list[M], str | None]:
    """The rows after `cursor` in the order of their ids, and the next cursor. Any page costs what the first does."""
    try:
        rest = rows.filter(**{"pk__lt" if newest_first else "pk__gt": cursor}) if cursor else rows
    except (ValidationError, ValueError):
        raise Invalid("The cursor is not one that this list gave.") from None
    found = list(rest.order_by("-pk" if newest_first else "pk")[: limit + 1])
    return found[:limit], str(found[limit - 1].pk) if len(found) > limit else None
