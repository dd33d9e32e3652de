"""A node that catches the failure of a subgraph or a `@task`, and acts another way.

LangGraph keeps no such failure, so when the node is entered again the part that failed may work, and pay as well. No
one journal shows this, since each part has its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from runner.hosts.langgraph.fenced import stored_as
from runner.hosts.langgraph.rows import Shelf
from runner.models import Call
from runner.models.call import CONSEQUENTIAL
from runner.models.run import Status
from runner.store.halts import Stopped
from runner.store.journal import Journal
from runner.store.leases import Lease


@dataclass
class Parts:
    """The subgraphs and `@task` calls of one entry to a node or a tool."""

    label: str
    started: list[str] = field(default_factory=list)
    failed: dict[str, int] = field(default_factory=dict)  # each with how many had started by then

    def place_of(self, part: str) -> int | None:
        return self.started.index(part) if part in self.started else None


class ScopeJournal(Journal):
    """`way` leads out from the journal's own scope: each scope's parts, with the one that this scope is in, if any."""

    def __init__(self, lease: Lease, label: str, recorded: Sequence[Call], way: Sequence[tuple[Parts, str]]) -> None:
        super().__init__(lease.run, label, recorded)
        self._lease, self.way, self._recorded = lease, way, recorded
        self._shelf = Shelf(JsonPlusSerializer(), "", stored_as(lease.run), "detours", lease.run.pk)

    def note_failure(self) -> None:
        """One that did not come from the journal, and so may not come again."""
        for parts, part in self.way[1:2]:
            if part:
                parts.failed[part] = len(parts.started)

    def require_whole(self) -> None:
        super().require_all_asked("returned")

    def require_all_asked(self, instead: str) -> None:
        """Called before each new effect or ticket."""
        super().require_all_asked(instead)
        acted = {call.node for call in self._recorded if call.kind in CONSEQUENTIAL}
        if acted and len(self.way) > 1:
            self._require_no_detour(instead, acted)
        for parts, part in self.way:
            place = parts.place_of(part)
            for failed, started in parts.failed.copy().items():
                if place is None or place >= started:
                    with self._lease.locked():
                        name = f"{parts.label}/{failed}/{self.node}"
                        self._shelf.put_writes(str(self.run.step), [(self.node, [parts.label, failed, part])], name, "")

    def _require_no_detour(self, instead: str, acted: set[str]) -> None:
        for _, actor, (label, failed, other) in self._shelf.writes(str(self.run.step)):
            for parts, part in self.way:
                # If the other part has started again too, it is no stand-in for this one: they run side by side.
                if (parts.label, part) == (label, failed) and actor in acted and other not in parts.started:
                    raise Stopped(
                        Status.HELD,
                        "diverged",
                        f"Node `{self.node}` {instead}, but it failed before, and `{actor}` then acted. Do what may "
                        "fail in an observation, whose failure is kept. Restore the earlier behaviour and resume the "
                        "run, or cancel it.",
                    )
