"""Where another framework's graph meets the engine."""

from collections.abc import Sequence
from typing import Any

from runner.graph.builder import Graph
from runner.models import Call
from runner.store.checkpoints import Point
from runner.store.leases import Lease


class Hosted(Graph[Any]):
    """A graph that takes its own steps, under the same lease and journal as any other."""

    def take_step(self, lease: Lease, point: Point, recorded: Sequence[Call]) -> Point | None:
        """As `steps.take`."""
        raise NotImplementedError
