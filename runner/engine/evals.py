"""Running a graph's checks over what is stored of a run."""

from typing import Any

from django.db import transaction

from runner.engine import failures
from runner.engine.trajectory import StoredTrajectory
from runner.graph.builder import Graph
from runner.models import Run, TraceEntry
from runner.store import trace
from runner.store.checkpoints import Point


def record(run: Run, graph: Graph[Any], point: Point | None = None) -> None:
    """Add each check's verdict to the trace. A check judges a run and never stops one."""
    if not graph.checks:
        return
    entries, seen = [], StoredTrajectory(run, graph, point)
    for name, check in graph.checks.items():
        try:
            with transaction.atomic():  # a savepoint, so that a check's failed query does not undo the run's stop
                found = check(seen)
            status, problem = ("pass", None) if found is None else ("fail", str(found))
        except (Exception, SystemExit) as error:
            status, problem = "error", failures.describe(error)
        entries.append(trace.entry(run, "eval", name, status=status, problem=problem))
    TraceEntry.objects.bulk_create(entries)
