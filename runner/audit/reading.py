"""Choosing entries of the log."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Self

from django.db.models import Q, QuerySet

from runner.errors import Forbidden, Invalid
from runner.models import AuditEntry, Member


@dataclass(frozen=True)
class Period:
    """Whole days in UTC, with both ends included. Either end may be open."""

    first: date | None = None
    last: date | None = None

    @classmethod
    def parse(cls, first: str | None, last: str | None) -> Self:
        period = cls(_day(first), _day(last))
        if period.first and period.last and period.last < period.first:
            raise Invalid("The period ends before it starts.")
        return period

    def covers(self, column: str) -> Q:
        bounds = {"gte": (self.first, time.min), "lte": (self.last, time.max)}
        return Q(**{f"{column}__{test}": datetime.combine(day, at, UTC) for test, (day, at) in bounds.items() if day})


def visible_to(member: Member) -> QuerySet[AuditEntry]:
    if not member.oversees:
        raise Forbidden("Only operators and admins can read the audit log.")
    return AuditEntry.objects.filter(tenant_id=member.tenant_id)


def _day(text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Invalid(f"{text!r} is not a date such as 2026-03-31.") from None
