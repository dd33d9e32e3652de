"""A run's path on the picture of its graph."""

from collections.abc import Set

from django.utils.safestring import SafeString

from console import picture
from runner import registry
from runner.graph import targets
from runner.models import Run
from runner.store import checkpoints


def draw(run: Run, step: int, off: Set[str] = frozenset()) -> SafeString | None:
    """As far as checkpoint `step`. None if the run's version of its graph is not loaded."""
    graph = registry.loaded().get((run.graph, run.version))
    if graph is None:
        return None
    stored = run.checkpoints.values_list("position", flat=True)
    here = checkpoints.load_position(stored.get(step=step))
    # However long a loop ran, it stood in only a few different positions.
    positions = [checkpoints.load_position(each) for each in stored.filter(step__lte=step).distinct()]
    taken = {targets.node(run.graph, node) for position in positions for node in position.nodes}
    taken |= {targets.route(run.graph, *route) for position in positions for route in position.routes}
    current = {targets.node(run.graph, node) for node in here.nodes}
    return picture.draw(graph, taken=taken - current, current=current, off=off)
