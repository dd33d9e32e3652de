"""LangGraph's checkpoints and writes, to and from their tables."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, ChannelVersions, Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.event_hooks import SerdeEvent, register_serde_event_listener

from runner.graph import encoding
from runner.graph.exceptions import GraphError
from runner.hosts.models import LangGraphCheckpoint, LangGraphValue, LangGraphWrite, Serialized

TABLES = (LangGraphCheckpoint, LangGraphValue, LangGraphWrite)
_blocked: ContextVar[list[str] | None] = ContextVar("blocked_classes", default=None)


@dataclass(frozen=True)
class Shelf:
    """One namespace of one thread."""

    serde: SerializerProtocol
    thread_id: str  # as LangGraph knows it
    thread: str  # as it is stored
    namespace: str
    run_id: UUID | None = None

    @property
    def where(self) -> dict[str, str]:
        return {"thread": self.thread, "namespace": self.namespace}

    def address(self, checkpoint_id: str) -> RunnableConfig:
        place = {"thread_id": self.thread_id, "checkpoint_ns": self.namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": place}

    def put(self, parent_id: str, checkpoint: Checkpoint, metadata: CheckpointMetadata, new: ChannelVersions) -> None:
        values = checkpoint["channel_values"]
        changed = [
            LangGraphValue(version=f"{name}@{new[name]}", **self._dump(values[name])) for name in new if name in values
        ]
        LangGraphValue.objects.bulk_create(changed, ignore_conflicts=True)
        bare = self._dump({**checkpoint, "channel_values": {}})
        row = LangGraphCheckpoint(
            checkpoint_id=checkpoint["id"], parent_id=parent_id, metadata=encoding.loosely(metadata), **bare
        )
        LangGraphCheckpoint.objects.bulk_create(
            [row],
            update_conflicts=True,
            unique_fields=["thread", "namespace", "checkpoint_id"],
            update_fields=["format", "data", "metadata"],
        )

    def put_writes(self, checkpoint_id: str, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str) -> None:
        """A task's first output stands. Its interrupts, answers and error each have a slot, where the last stands."""
        task = {"checkpoint_id": checkpoint_id, "task_id": task_id, "task_path": task_path}
        slots = {WRITES_IDX_MAP.get(write[0], index): write for index, write in enumerate(writes)}
        rows = [
            LangGraphWrite(slot=slot, channel=channel, **task, **self._dump(value))
            for slot, (channel, value) in slots.items()
        ]
        LangGraphWrite.objects.bulk_create([row for row in rows if row.slot >= 0], ignore_conflicts=True)
        LangGraphWrite.objects.bulk_create(
            [row for row in rows if row.slot < 0],
            update_conflicts=True,
            unique_fields=["thread", "namespace", "checkpoint_id", "task_id", "slot"],
            update_fields=["format", "data"],
        )

    def get(self, checkpoint_id: str | None) -> CheckpointTuple | None:
        rows = LangGraphCheckpoint.objects.filter(**self.where)
        row = (rows.filter(checkpoint_id=checkpoint_id) if checkpoint_id else rows).order_by("pk").last()
        return self.whole(row) if row else None

    def whole(self, row: LangGraphCheckpoint) -> CheckpointTuple:
        checkpoint = self._load(row)
        values = LangGraphValue.objects.filter(**self.where, version__in=self.versions(row))
        checkpoint["channel_values"] = {value.version.rpartition("@")[0]: self._load(value) for value in values}
        parent = self.address(row.parent_id) if row.parent_id else None
        return CheckpointTuple(
            self.address(row.checkpoint_id), checkpoint, row.metadata, parent, self.writes(row.checkpoint_id)
        )

    def versions(self, row: LangGraphCheckpoint) -> list[str]:
        return [f"{name}@{version}" for name, version in self._load(row)["channel_versions"].items()]

    def writes(self, checkpoint_id: str) -> list[tuple[str, str, Any]]:
        rows = LangGraphWrite.objects.filter(**self.where, checkpoint_id=checkpoint_id)
        # Sorted here, as LangGraph applied them: the database's collation may order paths otherwise.
        ordered = sorted(rows, key=lambda row: (row.task_path, row.task_id, row.slot))
        return [(row.task_id, row.channel, self._load(row)) for row in ordered]

    def _dump(self, value: object) -> dict[str, Any]:
        form, data = self.serde.dumps_typed(value)
        return {"run_id": self.run_id, "format": form, "data": data, **self.where}

    def _load(self, row: Serialized) -> Any:
        """A strict serializer gives a plain dict for a class that it blocks, and a node would go on with that."""
        blocked: list[str] = []
        token = _blocked.set(blocked)
        try:
            value = self.serde.loads_typed((row.format, bytes(row.data)))
        finally:
            _blocked.reset(token)
        if blocked:
            raise GraphError(f"LangGraph's serializer will not load {blocked[0]}. Add it to `allowed_msgpack_modules`.")
        return value


def _note_blocked(event: SerdeEvent) -> None:
    if event["kind"] == "msgpack_blocked" and (blocked := _blocked.get()) is not None:
        blocked.append(f"{event['module']}.{event['name']}")


register_serde_event_listener(_note_blocked)
