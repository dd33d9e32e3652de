"""What a switch holds, or would hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Sum

from runner import registry
from runner.graph import targets
from runner.graph.builder import Graph
from runner.graph.routes import Position, label
from runner.models import Call, Checkpoint, Run, Switch, Ticket
from runner.models.call import UNSETTLED, CallStatus
from runner.models.run import UNFINISHED, Status
from runner.models.ticket import TicketStatus
from runner.store import checkpoints, restores
from runner.switches.catalogue import require_known

MOST_CALLS = 100


@dataclass(frozen=True)
class Impact:
    target: str
    switch: Switch | None  # none while it is on
    runs: int  # unfinished, and known to be able to reach the target
    held: int  # by this switch
    approved: dict[str, Decimal]  # and not yet sent, by currency
    awaiting: dict[str, Decimal]  # sign-off
    under_way: list[Call]  # sent, and not yet answered: no switch can stop these


def impact(tenant_id: int, target: str) -> Impact:
    require_known(tenant_id, target)
    unfinished = Run.objects.filter(tenant_id=tenant_id, status__in=UNFINISHED, fork_of=None)
    held = Q(status=Status.HELD, stop_reason="switched_off", held_by=target)
    unsent = Q(spent_by=None) | Q(spent_by__status=CallStatus.PENDING)
    approved, awaiting = Q(unsent, status=TicketStatus.APPROVED, void=""), Q(status=TicketStatus.OPEN)
    tickets, calls = Ticket.objects.filter(tenant_id=tenant_id), Call.objects.filter(tenant_id=tenant_id)
    kind, _, name = target.partition(":")
    if target == restores.HOLD:
        reaching = Q(pk__isnull=False)
    elif kind == "tool":  # which nodes call a tool is not declared, so these are the runs that have asked for it
        tickets, calls = tickets.filter(tool=name), calls.filter(tool=name)
        asked = calls.filter(run=OuterRef("pk"), status__in=[CallStatus.PENDING, CallStatus.UNKNOWN])
        reaching = Q(Exists(tickets.filter(approved | awaiting, run=OuterRef("pk")))) | Q(Exists(asked))
    else:
        reaching = _reaching(unfinished.filter(graph=name.partition(".")[0]), target)
    runs = unfinished.filter(reaching | held)
    return Impact(
        target=target,
        switch=Switch.objects.filter(tenant_id=tenant_id, target=target).first(),
        runs=runs.count(),
        held=unfinished.filter(held).count(),
        approved=_totals(tickets.filter(approved, run__in=runs)),
        awaiting=_totals(tickets.filter(awaiting, run__in=runs)),
        under_way=list(
            calls.filter(status__in=UNSETTLED, run__in=unfinished if kind == "tool" else runs)
            .select_related("run")
            .order_by("first_sent_at")[:MOST_CALLS]
        ),
    )


def _reaching(runs: QuerySet[Run], target: str) -> Q:
    """Runs stand at few different positions, however many they are."""
    standing = Checkpoint.objects.filter(run__in=runs, step=F("run__step"))
    condition = Q(pk=None)
    for name, version, position in standing.values_list("run__graph", "run__version", "position").distinct():
        graph = registry.loaded().get((name, version))
        if graph is None or target in _ahead(graph, checkpoints.load_position(position)):
            there = Checkpoint.objects.filter(run=OuterRef("pk"), step=OuterRef("step"), position=position)
            condition |= Q(Exists(there), graph=name, version=version)
    return condition


def _ahead(graph: Graph[Any], position: Position) -> Iterator[str]:
    pending = {*position.nodes, *position.joins}
    nodes = pending | {to for node in pending for to in graph.routes.reachable(node) if isinstance(to, str)}
    routes = [*position.arrivals, *((node, label(to)) for node in nodes for to in graph.routes.targets(node))]
    yield targets.graph(graph.name)
    yield from (targets.node(graph.name, node) for node in nodes)
    yield from (targets.route(graph.name, *route) for route in routes)


def _totals(tickets: QuerySet[Ticket]) -> dict[str, Decimal]:
    return dict(tickets.exclude(amount=None).order_by("currency").values_list("currency").annotate(total=Sum("amount")))
