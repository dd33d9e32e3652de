"""A tenant's last days, as they fall in the reader's time zone."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import median

from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from runner.models import Run, Ticket
from runner.models.run import UNFINISHED, Status, first_id
from runner.models.ticket import TicketStatus
from runner.store import clock

DAYS = 14
MOST_DECISIONS = 1_000  # a day's median is that of its latest decisions
OUTCOMES = {"succeeded": "Succeeded", "other": "Ended otherwise", "failed": "Failed", "open": "Still open"}


@dataclass(frozen=True)
class Day:
    date: date
    outcomes: Counter[str]  # of the runs that started on it
    time_to_decision: timedelta | None  # the median, of the decisions that people made on it

    @property
    def started(self) -> int:
        return self.outcomes.total()


def last_days(tenant_id: int) -> list[Day]:
    today = timezone.localdate(clock.now())
    return [_day(tenant_id, today - timedelta(days=back)) for back in reversed(range(DAYS))]


def by_tenant(start: datetime) -> list[tuple[str, str, int]]:
    """Each tenant and outcome, and how many such runs have started since `start`."""
    found: Counter[tuple[str, str]] = Counter()
    rows = _started_since(start).values_list("tenant__slug", "status", "stop_reason").annotate(Count("pk"))
    for tenant, status, reason, count in rows:
        found[tenant, _outcome(status, reason)] += count
    return [(*key, count) for key, count in sorted(found.items())]


def _outcomes(runs: QuerySet[Run]) -> Counter[str]:
    found: Counter[str] = Counter()
    for status, reason, count in runs.values_list("status", "stop_reason").annotate(count=Count("*")):
        found[_outcome(status, reason)] += count
    return found


def _started_since(start: datetime) -> QuerySet[Run]:
    """Without dry runs. Ids start with the time, so their index finds them."""
    return Run.objects.filter(pk__gte=first_id(start.timestamp()), fork_of=None)


def _day(tenant_id: int, day: date) -> Day:
    start, end = (timezone.make_aware(datetime.combine(d, time())) for d in (day, day + timedelta(days=1)))
    closed = Ticket.objects.filter(~Q(status=TicketStatus.OPEN), tenant_id=tenant_id)
    decided = closed.filter(decided_at__gte=start, decided_at__lt=end, decided_by__isnull=False)
    decided = decided.exclude(status=TicketStatus.CANCELLED).order_by("-decided_at")
    waits = list(decided.values_list(F("decided_at") - F("created_at"), flat=True)[:MOST_DECISIONS])
    # Naming every status lets them be counted in the index run_by_status, unread.
    runs = _started_since(start).filter(tenant_id=tenant_id, status__in=Status.values, pk__lt=first_id(end.timestamp()))
    return Day(day, _outcomes(runs), median(waits) if waits else None)


def _outcome(status: str, reason: str) -> str:
    if status in UNFINISHED:
        return "open"
    if status == Status.FAILED or reason == "payment_failed":
        return "failed"
    return "succeeded" if reason == "success" else "other"
