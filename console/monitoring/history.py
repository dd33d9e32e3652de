"""A tenant's last days, as they fall in the reader's time zone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import median

from django.db.models import Count, F, Q
from django.utils import timezone

from console.monitoring import figures
from runner.models import Run, Ticket
from runner.models.run import UNFINISHED, Status, first_id
from runner.models.ticket import TicketStatus
from runner.store import clock

DAYS = 14
MOST_DECISIONS = 1_000  # a day's median is that of its latest decisions
OUTCOMES = {"succeeded": "Succeeded", "other": "Ended otherwise", "failed": "Failed", "open": "Still open"}
Standing = tuple[str, int, str]  # a graph, its version and a status


@dataclass(frozen=True)
class Day:
    date: date
    outcomes: Counter[str]  # of the runs that started on it, without dry runs
    open_runs: Counter[Standing]  # those of them that are unfinished, with the dry runs
    time_to_decision: timedelta | None  # the median, of the decisions that people made on it

    @property
    def started(self) -> int:
        return self.outcomes.total()


def last_days(tenant_id: int) -> list[Day]:
    today = timezone.localdate(clock.now())
    return [_day(tenant_id, today - timedelta(days=back)) for back in reversed(range(DAYS))]


def open_runs(tenant_id: int, days: Sequence[Day]) -> Counter[Standing]:
    """Most started on one of the days, and a large tenant's are too many to count twice."""
    found = sum((day.open_runs for day in days), Counter[Standing]())
    first, last = _midnight(days[0].date), _midnight(days[-1].date + timedelta(days=1))
    for outside in (Q(pk__lt=first_id(first.timestamp())), Q(pk__gte=first_id(last.timestamp()))):
        for row in figures.open_runs(Q(tenant_id=tenant_id) & outside):
            found[row.graph, row.version, row.status] += row.runs
    return found


def by_tenant(start: datetime) -> list[tuple[str, str, int]]:
    """Each tenant and outcome, and how many such runs have started since `start`."""
    found: Counter[tuple[str, str]] = Counter()
    runs = Run.objects.filter(pk__gte=first_id(start.timestamp()), fork_of=None)  # ids start with the time
    rows = runs.values_list("tenant__slug", "status", "stop_reason").annotate(Count("pk"))
    for tenant, status, reason, count in rows:
        found[tenant, _outcome(status, reason)] += count
    return [(*key, count) for key, count in sorted(found.items())]


def _midnight(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time()))


def _day(tenant_id: int, day: date) -> Day:
    start, end = _midnight(day), _midnight(day + timedelta(days=1))
    ids = Q(pk__gte=first_id(start.timestamp()), pk__lt=first_id(end.timestamp()))
    # Naming every status lets them be counted in the index run_by_status, unread.
    runs = Run.objects.filter(ids, tenant_id=tenant_id, status__in=Status.values)
    rows = runs.values_list("graph", "version", "status", "stop_reason").annotate(all=Count("*"), dry=Count("fork_of"))
    outcomes, unfinished = Counter[str](), Counter[Standing]()
    for graph, version, status, reason, count, dry_runs in rows:
        outcomes[_outcome(status, reason)] += count - dry_runs
        if status in UNFINISHED:
            unfinished[graph, version, status] += count
    return Day(day, outcomes, unfinished, _time_to_decision(tenant_id, start, end))


def _time_to_decision(tenant_id: int, start: datetime, end: datetime) -> timedelta | None:
    closed = Ticket.objects.filter(~Q(status=TicketStatus.OPEN), tenant_id=tenant_id)
    decided = closed.filter(decided_at__gte=start, decided_at__lt=end, decided_by__isnull=False)
    decided = decided.exclude(status=TicketStatus.CANCELLED).order_by("-decided_at")
    waits = list(decided.values_list(F("decided_at") - F("created_at"), flat=True)[:MOST_DECISIONS])
    return median(waits) if waits else None


def _outcome(status: str, reason: str) -> str:
    if status in UNFINISHED:
        return "open"
    if status == Status.FAILED or reason == "payment_failed":
        return "failed"
    return "succeeded" if reason == "success" else "other"
