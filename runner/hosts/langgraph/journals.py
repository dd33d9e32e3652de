"""The journal of one scope, which also minds what the scopes around and within it have done."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from runner.graph.actions import Action
from runner.hosts.langgraph.detours import Parts
from runner.hosts.langgraph.fenced import stored_as
from runner.hosts.langgraph.rows import Shelf
from runner.models import Call
from runner.models.call import CONSEQUENTIAL, Kind
from runner.models.run import Status
from runner.store.halts import Stopped
from runner.store.journal import Journal
from runner.store.leases import Lease


class ScopeJournal(Journal):
    """`way` leads out from the journal's own scope: each scope's parts, with the one that this scope is in, if any."""

    def __init__(self, lease: Lease, label: str, recorded: Sequence[Call], way: Sequence[tuple[Parts, str]]) -> None:
        super().__init__(lease.run, label, recorded)
        self._lease, self.way, self._recorded = lease, way, recorded
        self._asked: set[UUID] = set()
        self._shelf = Shelf(JsonPlusSerializer(), "", stored_as(lease.run), "detours", lease.run.pk)

    def ask(self, kind: Kind, action: Action[Any] | None = None, *, digest: str = "") -> Call:
        call = super().ask(kind, action, digest=digest)
        self._asked.add(call.pk)
        return call

    def catch_up(self, recorded: Sequence[Call]) -> None:
        """With the calls that another entry to the same place has made since this one began."""
        self._recorded = recorded
        self._unasked = {call.pk: call for call in recorded if call.node == self.node and call.pk not in self._asked}

    def was_run_within(self, action: Action[Any]) -> bool:
        within = (call for call in self._recorded if call.node.startswith(f"{self.node}/"))
        return any(
            (call.kind, call.tool, call.digest) == (Kind.EFFECT, action.tool.name, action.digest) for call in within
        )

    def require_whole(self) -> None:
        super().require_all_asked("returned")

    def require_all_asked(self, instead: str) -> None:
        """Called before each new effect or ticket."""
        super().require_all_asked(instead)
        acted = {call.node for call in self._recorded if call.kind in CONSEQUENTIAL}
        if acted and len(self.way) > 1:
            self._require_no_detour(instead, acted)
        for parts, part in self.way:
            for failed in parts.failed_before(part):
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
