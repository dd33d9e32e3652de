"""A node that catches the failure of a subgraph or a `@task`, and acts another way.

LangGraph keeps no such failure, so when the node is entered again the part that failed may work, and pay as well. No
one journal shows this, since each part has its own.
"""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp

from runner.graph.actions import Action
from runner.graph.exceptions import CallError, NotApproved
from runner.hosts.langgraph.fenced import stored_as
from runner.hosts.langgraph.rows import Shelf
from runner.models import Call
from runner.models.call import CONSEQUENTIAL, Kind
from runner.models.run import Status
from runner.store.halts import Halt, Stopped
from runner.store.journal import Journal
from runner.store.leases import Lease


class TaskFuture(Future[Any]):
    """What a node holds of a `@task`. Until it has looked, a failure cannot be why it does anything."""

    is_read = False

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self.is_read = True
        return error


@dataclass
class Parts:
    """The subgraphs and `@task` calls of one entry to a node or a tool."""

    label: str
    started: list[str] = field(default_factory=list)
    futures: dict[str, Future[Any] | asyncio.Future[Any]] = field(default_factory=dict)  # of tasks, until they are read
    _failed: dict[str, int] = field(default_factory=dict)

    def start(self, part: str) -> None:
        self._read_futures()
        self.started.append(part)

    def note_end(self, part: str, error: BaseException | None) -> None:
        """A timeout or a recursion limit is a failure too. One that came from the journal will come again."""
        if error and not isinstance(error, Halt | GraphBubbleUp | CallError | NotApproved):
            self._failed.setdefault(part, len(self.started))

    def failed_before(self, part: str) -> list[str]:
        """Those that the node knew to have failed when it started `part`, or by now if it did not start it."""
        self._read_futures()
        place = self.started.index(part) if part in self.started else len(self.started)
        return [failed for failed, started in self._failed.copy().items() if place >= started]

    def _read_futures(self) -> None:
        for part, future in self.futures.copy().items():
            if future.cancelled():
                self.note_end(part, asyncio.CancelledError())
            elif future.done() and _is_read(future):
                self.note_end(part, future.exception())
            else:
                continue
            self.futures.pop(part, None)


def _is_read(future: object) -> bool:
    """An `asyncio` future keeps track itself, to log an error that was never retrieved."""
    return future.is_read if isinstance(future, TaskFuture) else not getattr(future, "_log_traceback", False)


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
