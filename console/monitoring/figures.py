"""How things stand now, for the Health page and the metrics alike. `scope` names the tenants."""

from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, Min, OuterRef, Q, QuerySet, Subquery

from console.notifications.models import Letter
from runner.engine.versions import ALIVE
from runner.models import Call, Run, Tenant, Ticket, Worker
from runner.models.call import UNSETTLED, CallStatus, Kind
from runner.models.run import MAY_GO_ON, UNFINISHED, Status
from runner.models.ticket import TicketStatus
from runner.store import clock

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
    """Dry runs too, since they need a worker like any other. They are counted in the index run_by_status."""
    runs = Run.objects.filter(scope, status__in=UNFINISHED)
    rows = list(runs.values_list("tenant_id", "graph", "version", "status").annotate(count=Count("*")))
    slugs = dict(Tenant.objects.filter(pk__in={row[0] for row in rows}).values_list("pk", "slug"))
    return sorted(OpenRuns(slugs[tenant_id], *rest) for tenant_id, *rest in rows)


def unpaid(scope: Q) -> list[Unpaid]:
    """Approvals that may still be paid, or may have been."""
    # Each is all of a small index. Starting from the runs would read every one that waits for a reviewer.
    unspent = Ticket.objects.filter(scope, status=TicketStatus.APPROVED, spent_by=None, void="")
    unfinished = Q(status__in=[CallStatus.PENDING, *UNSETTLED]) | Q(ended_run=True)
    spent = Ticket.objects.filter(spent_by__in=Call.objects.filter(scope, unfinished, kind=Kind.EFFECT), void="")
    of_call, of_run = Call.objects.filter(pk=OuterRef("spent_by_id")), Run.objects.filter(pk=OuterRef("run_id"))
    statuses = Subquery(of_run.values("status")), Subquery(of_call.values("status"))
    columns = "tenant__slug", "currency", "amount", *statuses
    found: dict[tuple[str, str], Unpaid] = {}
    for tenant, currency, amount, run_status, call_status in (
        *unspent.values_list(*columns),
        *spent.values_list(*columns),
    ):
        is_unknown = call_status in UNSETTLED  # even of a cancelled run
        if amount is not None and (is_unknown or run_status in MAY_GO_ON):
            *_, count, total, unknown = found.get((tenant, currency), (0, Decimal(), Decimal()))
            found[tenant, currency] = Unpaid(tenant, currency, count + 1, total + amount, unknown + amount * is_unknown)
    return sorted(found.values())


def unsent_letters(scope: Q) -> QuerySet[Letter]:
    """Those whose last attempt failed. One with no `due_at` has been given up."""
    return Letter.objects.filter(scope, created_at__gt=clock.now() - LETTERS_SINCE, sent_at=None).exclude(error="")
