"""An operator's off switch for a graph, node, route or tool."""

from runner.switches.catalogue import known_targets
from runner.switches.impact import Impact, impact
from runner.switches.turning import turn_off, turn_on

__all__ = ["Impact", "impact", "known_targets", "turn_off", "turn_on"]
