"""How things stand now, for the Health page and the metrics alike. `scope` names the tenants."""

from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, Min, Q, QuerySet, Sum

from console.notifications.models import Letter
from runner.engine.versions import ALIVE
from runner.models import Call, Run, Ticket, Worker
from runner.models.call import UNSETTLED, CallStatus
from runner.models.run import UNFINISHED, Status
from runner.models.ticket import TicketStatus
from runner.store import clock

UNENDED = [*UNFINISHED, Status.FAILED]  # a failed run may yet be resumed
LETTERS_SINCE = timedelta(days=7)


class OpenRuns(NamedTuple):
    tenant: str
    graph: str
    version: int
    status: str
    runs: int


class Unpaid(NamedTuple):
    tenant: str
    currency: str
    approvals: int
    amount: Decimal
    unknown: Decimal  # the part that was sent, with no outcome yet


def live_workers() -> list[Worker]:
    return list(Worker.objects.filter(seen_at__gt=clock.now() - ALIVE).order_by("name"))


def workers_by_version(workers: list[Worker]) -> Counter[tuple[str, int]]:
    return Counter((graph, version) for worker in workers for graph, version in worker.graphs)


def oldest_due(scope: Q) -> timedelta | None:
    """How long the run that has waited longest for a worker has waited: queued, or past its timer or its lease."""
    now = clock.now()
    timed = Run.objects.filter(scope, due_at__isnull=False)
    # Sending a queued run's message again postpones its `due_at`.
    queued = timed.filter(status=Status.QUEUED).aggregate(since=Min("moved_at"))
    late = timed.filter(status__in=[Status.RUNNING, Status.WAITING], backlog=False, due_at__lte=now)
    times: list[datetime] = [t for t in (queued["since"], late.aggregate(since=Min("due_at"))["since"]) if t]
    return max(now - min(times), timedelta()) if times else None


def open_runs(scope: Q) -> list[OpenRuns]:
    """Dry runs too, since they need a worker like any other."""
    columns = "tenant__slug", "graph", "version", "status"
    runs = Run.objects.filter(scope, status__in=UNENDED).exclude(status=Status.FAILED)
    return [OpenRuns(*row) for row in runs.values_list(*columns).annotate(Count("pk")).order_by(*columns)]


def unpaid(scope: Q) -> list[Unpaid]:
    """Approvals that may still be paid, or may have been."""
    unended = Run.objects.filter(scope, status__in=UNENDED)
    in_doubt = Call.objects.filter(scope, status=CallStatus.IN_DOUBT)  # even of a cancelled run
    unknown = Q(spent_by__status__in=UNSETTLED)
    unsent = Q(spent_by=None) | Q(spent_by__status=CallStatus.PENDING) | Q(spent_by__ended_run=True)
    # No tenant is named here, or the database would read all of its tickets instead of those of a few runs.
    tickets = Ticket.objects.filter(run__in=unended.values("pk").union(in_doubt.values("run_id")))
    tickets = tickets.filter(unknown | (unsent & ~Q(run__status=Status.CANCELLED)))
    rows = (
        tickets.filter(status=TicketStatus.APPROVED, void="", amount__isnull=False)
        .values_list("tenant__slug", "currency")
        .annotate(approvals=Count("pk"), total=Sum("amount"), unknown=Sum("amount", filter=unknown))
        .order_by("tenant__slug", "currency")
    )
    return [Unpaid(tenant, currency, count, total, part or Decimal()) for tenant, currency, count, total, part in rows]


def unsent_letters(scope: Q) -> QuerySet[Letter]:
    """Those whose last attempt failed. One with no `due_at` has been given up."""
    return Letter.objects.filter(scope, created_at__gt=clock.now() - LETTERS_SINCE, sent_at=None).exclude(error="")
