"""Whether this worker's code can take up a stored run."""

from datetime import timedelta
from typing import Any

from pydantic import ValidationError

from runner import registry
from runner.errors import Invalid
from runner.graph.builder import Graph
from runner.models import Run, Worker
from runner.models.run import Status
from runner.store import clock, moves
from runner.store.checkpoints import Point
from runner.store.halts import Stopped

ALIVE = timedelta(seconds=20)  # since a worker's last heartbeat


def graph_for(run: Run) -> Graph[Any] | None:
    """The run's own version of its graph. Without it, the run is left for a worker that has it, or held."""
    if graph := registry.loaded().get((run.graph, run.version)):
        return graph
    workers = Worker.objects.filter(seen_at__gt=clock.now() - ALIVE)
    if not any([run.graph, run.version] in worker.graphs for worker in workers):
        with moves.locked(run.pk) as current:
            if current.status == Status.QUEUED:
                message = f"No worker has version {run.version} of `{run.graph}`. It will go on when one has."
                moves.stop(current, Status.HELD, "version_missing", message)
    return None


def require_fit(graph: Graph[Any], point: Point) -> None:
    """Hold a run whose graph has changed under it, rather than drop what the new code does not know."""
    problems = [f"has no state field `{name}`" for name in graph.state.unknown_fields(point.state)]
    pending = (*point.position.nodes, *point.position.joins)
    problems += [f"has no node `{node}`" for node in pending if node not in graph.nodes]
    try:
        graph.state.load(point.state)
    except ValidationError as error:
        problems.append(f"refuses the stored state ({Invalid.from_validation(error)})")
    if problems:
        raise Stopped(
            Status.HELD,
            "diverged",
            f"Version {graph.version} of `{graph.name}` has changed since this run's checkpoint: it "
            f"{' and '.join(problems)}. Restore it and resume the run. Give changed code a new version.",
        )
