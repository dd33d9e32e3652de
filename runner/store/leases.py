"""One writer per run. A lease is the run's epoch: any change of status ends it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import models

from runner.models import Run, TraceEntry
from runner.models.run import Status
from runner.store import clock, fence, moves
from runner.store.halts import LeaseLost
from runner.store.sql import batch
from runner.store.sql.statements import Request
from runner.store.sql.writes import Write

MOST_LAPSES = 5


class Lease:
    def __init__(self, run: Run, switched_off: frozenset[str]) -> None:
        self.run = run
        self.epoch = run.epoch
        self.lost = False
        self.switched_off = switched_off  # as of the last write
        self._notes: list[TraceEntry] = []
        self._mutex = threading.Lock()  # parallel branches share the lease

    def note(self, entry: TraceEntry) -> None:
        """Keep a trace entry for the next write, so that it costs no commit of its own."""
        with self._mutex:
            self._notes.append(entry)

    def take_notes(self) -> list[TraceEntry]:
        with self._mutex:
            notes, self._notes = self._notes, []
        return notes

    def write(self, *rows: models.Model | Write, **columns: Any) -> None:
        """Add `rows` and change the run's `columns`, unless the lease is lost. A `Write` may change a row instead."""
        if not self.try_write(rows, columns):
            self._lose()

    def try_write(
        self, rows: Sequence[models.Model | Write], columns: dict[str, Any], barred: Sequence[str] = ()
    ) -> bool:
        """False if the lease is lost, or one of the targets in `barred` is switched off."""
        notes = self.take_notes()
        if columns.get("lapses") == self.run.lapses == 0:  # locking the run is cheaper than rewriting it
            del columns["lapses"]
        writes = [row if isinstance(row, Write) else Write(row) for row in (*notes, *rows)]
        off = fence.write(self.run, self.epoch, columns, writes, barred)
        if off is None:
            for entry in notes:
                self.note(entry)
            return False
        self.switched_off = off
        vars(self.run).update(columns)
        return True

    @contextmanager
    def locked(self, reads: Sequence[Request | None] = ()) -> Iterator[Run]:
        """A transaction in which the lease cannot be lost, for writes that depend on what they read."""
        with moves.locked(self.run.pk, reads=reads) as run:
            if run.epoch != self.epoch:
                self._lose()
            run.tenant = self.run.tenant
            for entry in self.take_notes():
                batch.save(entry)
            yield run

    def renew(self) -> bool:
        """False if it should be tried again soon. It never waits, since one thread renews all of a process's leases."""
        due_at = clock.now() + clock.lease()
        if moves.unless_locked([self.run.pk]).filter(epoch=self.epoch).update(due_at=due_at):
            self.run.due_at = due_at
            return True
        if not Run.objects.filter(pk=self.run.pk, epoch=self.epoch).exists():
            self.lost = True
        return False

    def confirm(self) -> None:
        """Raise unless the run is surely still this worker's. Free, unless the lease has run out unrenewed."""
        if self.run.due_at is None or clock.now() >= self.run.due_at:
            self.write(due_at=clock.now() + clock.lease())

    def release(self, cause: str, *, backlog: bool = False) -> None:
        """Hand the run to whichever worker is free."""
        with self.locked() as run:
            moves.requeue(run, cause, backlog=backlog, lapses=run.lapses)
        self.lost = True

    def _lose(self) -> None:
        self.lost = True
        raise LeaseLost


def claim(run: Run) -> Lease | None:
    """None unless the run is queued, and has not moved since it was read."""
    if run.status != Status.QUEUED:
        return None
    columns = moves.changes(run, Status.RUNNING, due_at=clock.now() + clock.lease(), backlog=False)
    switched_off = fence.write(run, run.epoch, columns, [])
    if switched_off is None:
        return None
    vars(run).update(columns)
    return Lease(run, switched_off)


def revoke(run: Run) -> None:
    """Take a locked run from a worker that has stopped renewing its lease."""
    # A restart of the database lapses leases whatever their nodes were doing, so it is held against no run.
    lapses = run.lapses + (not clock.database_restarted_since(run.moved_at))
    if lapses < MOST_LAPSES:
        moves.requeue(run, "worker_lost", lapses=lapses)
        return
    message = f"Its worker died or froze {MOST_LAPSES} times in a row at the same step. Fix the cause, then resume it."
    moves.stop(run, Status.HELD, "crash_loop", message)
