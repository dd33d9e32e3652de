"""Running a graph's checks over what is stored of a run."""

from typing import Any

from django.db import transaction

from runner.engine import failures
from runner.graph.builder import Graph
from runner.graph.evals import Effect, Trajectory
from runner.models import Run, Signature, TraceEntry
from runner.models.call import Kind
from runner.models.ticket import TicketStatus
from runner.store import checkpoints, trace
from runner.store.checkpoints import Point


def record(run: Run, graph: Graph[Any], point: Point | None = None) -> None:
    """Add each check's verdict to the trace. A check judges a run and never stops one."""
    if not graph.checks:
        return
    entries, seen = [], None
    for name, check in graph.checks.items():
        try:
            with transaction.atomic():
                seen = seen or trajectory(run, graph, point)
                problem = check(seen)
            status = "pass" if problem is None else "fail"
        except Exception as error:
            status, problem = "error", failures.describe(error)
        entries.append(trace.entry(run, "eval", name, status=status, problem=None if problem is None else str(problem)))
    TraceEntry.objects.bulk_create(entries)


def trajectory(run: Run, graph: Graph[Any], point: Point | None = None) -> Trajectory[Any]:
    positions = list(run.checkpoints.order_by("step").values_list("position", flat=True))
    effects = list(run.calls.filter(kind=Kind.EFFECT, attempts__gt=0).order_by("step", "created_at"))
    signatures = Signature.objects.filter(ticket__spent_by__in=effects, decision="approve", void="")
    signed = [(one.ticket.spent_by_id, one.member.name) for one in signatures.select_related("ticket", "member__user")]
    return Trajectory(
        status=run.status,
        stop_reason=run.stop_reason,
        state=graph.state.load((point or checkpoints.read(run)).state),
        route=tuple(node for position in positions[:-1] for node in position.get("nodes", ())),
        checkpoints=len(positions),
        effects=tuple(
            Effect(call.tool, call.args, call.status, tuple(name for spender, name in signed if spender == call.pk))
            for call in effects
        ),
        open_tickets=0 if run.is_over else run.tickets.filter(status=TicketStatus.OPEN).count(),
    )
