"""A graph's edges, and which nodes come next."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from runner.graph.exceptions import GraphError


@dataclass(frozen=True)
class End:
    """Ends a branch. `reason` becomes the run's `stop_reason`; `alert` also tells its signers and the operators."""

    reason: str = "success"
    alert: bool = False


START: Final = "START"
END: Final = End()
Target = str | End


def label(target: Target) -> str:
    return target if isinstance(target, str) else "END" if target == END else f"END({target.reason})"


@dataclass(frozen=True)
class Choice:
    """Conditional edges: `choose(state)` gives a key of `targets`, or a list of keys to take in parallel."""

    choose: Callable[[Any], object]
    targets: Mapping[Any, Target]

    def take(self, source: str, state: object) -> list[Target]:
        chosen = self.choose(state)
        keys = chosen if isinstance(chosen, list) else [chosen]
        if not keys or any(key not in list(self.targets) for key in keys):
            known = ", ".join(map(repr, self.targets))
            raise GraphError(f"The condition after `{source}` gave {chosen!r}, but its routes are {known}.")
        return [self.targets[key] for key in keys]


@dataclass(frozen=True)
class Position:
    """Where a run stands at a checkpoint. With no nodes, it has ended."""

    nodes: tuple[str, ...] = ()
    joins: tuple[str, ...] = ()  # reached, but a live branch can still reach them too
    end: End | None = None  # how the branches that are over ended
    routes: tuple[tuple[str, str], ...] = ()  # the edges that led here


@dataclass
class Routes:
    edges: dict[str, list[Target | Choice]] = field(default_factory=dict)

    def add(self, source: str, edge: Target | Choice) -> None:
        self.edges.setdefault(source, []).append(edge)

    def targets(self, source: str) -> list[Target]:
        """Everywhere that `source` may lead."""
        return [
            target
            for edge in self.edges.get(source, [])
            for target in (edge.targets.values() if isinstance(edge, Choice) else [edge])
        ]

    def reachable(self, source: str, *, avoiding: Iterable[str] = ()) -> set[Target]:
        seen: set[Target] = set()
        barred, stack = set(avoiding), [source]
        while stack:
            for target in self.targets(stack.pop()):
                if target not in seen:
                    seen.add(target)
                    if isinstance(target, str) and target not in barred:
                        stack.append(target)
        return seen

    def follow(self, position: Position, state: Callable[[], object]) -> Position:
        """The position after every node of `position` has finished."""
        taken = [
            (source, target)
            for source in position.nodes
            for edge in self.edges[source]
            for target in (edge.take(source, state()) if isinstance(edge, Choice) else [edge])
        ]
        ends = [end for end in (position.end, *(target for _, target in taken)) if isinstance(end, End)]
        reached = list(dict.fromkeys([*position.joins, *(target for _, target in taken if isinstance(target, str))]))
        ready = self._ready(reached)
        return Position(
            nodes=tuple(ready),
            joins=tuple(node for node in reached if node not in ready),
            # One branch's success must not hide another's alert or refusal.
            end=max(ends, key=lambda end: (end.alert, end != END), default=None),
            routes=tuple((source, label(target)) for source, target in taken),
        )

    def _ready(self, reached: Sequence[str]) -> Sequence[str]:
        """The nodes that no other live branch can still reach."""
        ready = [node for node in reached if not any(self._feeds(other, node) for other in reached if other != node)]
        return ready or reached

    def _feeds(self, branch: str, node: str) -> bool:
        # In a loop everything reaches everything. A path through a node that every way to `node` passes
        # has begun another round, and does not count.
        passed = [gate for gate in self.edges if gate != node and node not in self.reachable(START, avoiding=[gate])]
        return node in self.reachable(branch, avoiding=passed)
