"""Reading a trace: its entries, joined with the checkpoints and calls that they point to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from runner.models import Call, Checkpoint, Run, TraceEntry
from runner.models.call import CallStatus
from runner.models.trace import EntryKind
from runner.store import checkpoints


@dataclass(frozen=True)
class Item:
    id: int
    step: int
    kind: str
    name: str
    started_at: datetime
    ended_at: datetime
    detail: dict[str, Any]

    @property
    def milliseconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds() * 1000


def state(run: Run, step: int | None = None) -> dict[str, Any]:
    """The state at a checkpoint, by default the last, as it may be shown."""
    return checkpoints.read(run, step).state


def expand(run: Run, entries: Sequence[TraceEntry]) -> list[Item]:
    steps = {entry.step for entry in entries if entry.kind == EntryKind.CHECKPOINT}
    points = {point.step: point for point in run.checkpoints.filter(step__in=steps).defer("snapshot")}
    keys = {entry.detail["call"] for entry in entries if entry.kind == EntryKind.TOOL}
    calls = {call.key: call for call in run.calls.filter(pk__in=keys)}
    return [
        Item(e.pk, e.step, e.kind, e.name, e.started_at, e.ended_at, e.detail | _joined(e, points, calls))
        for e in entries
    ]


def _joined(entry: TraceEntry, points: dict[int, Checkpoint], calls: dict[str, Call]) -> dict[str, Any]:
    if entry.kind == EntryKind.CHECKPOINT and not entry.detail.get("restored") and (point := points.get(entry.step)):
        return {"changes": point.changes, "routes": point.position.get("routes", []), "versions": point.versions}
    if entry.kind == EntryKind.TOOL and (call := calls.get(entry.detail["call"])):
        result = {"result": call.result} if entry.detail["status"] == CallStatus.DONE else {}
        return {"tool_kind": call.kind, "args": call.args} | result
    return {}
