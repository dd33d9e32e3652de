"""How things stand now, for the Health page and the metrics alike. `scope` names the tenants."""

from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, Min, Q, QuerySet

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
    # No tenant is named and nothing is joined, or the database would read every run and call that has ended.
    tickets = Ticket.objects.filter(run__in=unended.values("pk").union(in_doubt.values("run_id")))
    approved = tickets.filter(status=TicketStatus.APPROVED, void="")
    rows = list(approved.values_list("tenant__slug", "currency", "amount", "run_id", "spent_by_id"))
    calls = Call.objects.only("status", "ended_run").in_bulk([row[-1] for row in rows if row[-1]])
    cancelled = set(in_doubt.filter(run__status=Status.CANCELLED).values_list("run_id", flat=True))
    found: dict[tuple[str, str], Unpaid] = {}
    for tenant, currency, amount, run_id, call_id in rows:
        call = calls.get(call_id)
        is_unknown = call is not None and call.status in UNSETTLED
        is_unsent = call is None or call.status == CallStatus.PENDING or call.ended_run
        if amount is not None and (is_unknown or (is_unsent and run_id not in cancelled)):
            *_, count, total, unknown = found.get((tenant, currency), (0, Decimal(), Decimal()))
            found[tenant, currency] = Unpaid(tenant, currency, count + 1, total + amount, unknown + amount * is_unknown)
    return sorted(found.values())


def unsent_letters(scope: Q) -> QuerySet[Letter]:
    """Those whose last attempt failed. One with no `due_at` has been given up."""
    return Letter.objects.filter(scope, created_at__gt=clock.now() - LETTERS_SINCE, sent_at=None).exclude(error="")
