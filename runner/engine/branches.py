"""Visiting parallel nodes. Each commits by itself, so a finished one is never run again for its sibling's sake."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from runner.engine import daemons, failures, visits
from runner.engine.visits import Visit
from runner.graph.builder import Graph
from runner.models import Call
from runner.models.call import CallStatus, Kind
from runner.store import clock
from runner.store.checkpoints import Point
from runner.store.halts import Halt, Paused
from runner.store.journal import Journal
from runner.store.leases import Lease
from runner.tickets import opening


def visit_all(lease: Lease, graph: Graph[Any], point: Point, recorded: Sequence[Call]) -> list[Visit]:
    """The visits, in the order that the edges were declared."""
    started = [daemons.start(partial(_visit, lease, graph, point, node, recorded)) for node in point.position.nodes]
    return [future.result() for future in started]


def _visit(lease: Lease, graph: Graph[Any], point: Point, node: str, recorded: Sequence[Call]) -> Visit:
    kept = Journal(lease.run, node, recorded).ask(Kind.BRANCH)
    try:
        with failures.failing_the_run():
            if kept.status != CallStatus.DONE:
                visit = visits.visit(lease, graph, point, node, recorded)
                if isinstance(visit.halt, Paused):
                    return Visit(node, halt=_open_tickets(lease, visit.halt))
                if visit.halt:
                    return visit
                kept.result = {"update": graph.state.store_update(visit.update), "refusal": visit.refusal}
                kept.status, kept.ended_at = CallStatus.DONE, clock.now()
                lease.write(kept, lapses=0)
            return Visit(node, graph.state.load_update(kept.result["update"]), kept.result["refusal"])
    except Halt as halt:
        return Visit(node, halt=halt)


def _open_tickets(lease: Lease, pause: Paused) -> Paused:
    """Reviewers need not wait for the slowest sibling."""
    if pause.requests:
        with lease.locked() as run:
            opening.open_tickets(run, pause.requests)
    return Paused(pause.waits)
