"""Which queued run a worker takes next. Tenants take turns, and within a tenant resumed runs go first.

Its queues are only a cache of the database's: a message adds a run to one sooner than the next poll would. Whatever
is in them may be lost, or be taken by another worker meanwhile.
"""

import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple
from uuid import UUID

from runner.engine import driver, shutdown, thread_pool
from runner.models.run import Status
from runner.store import clock, pooling, queries, transitions, wakeups
from runner.store.leases import Lease

logger = logging.getLogger("signoff.worker")
LONGEST_QUEUE = 1_000  # the rest wait in the database
POLL_SECONDS = 0.5
GRACE_SECONDS = 1  # for a thread whose lease has ended to finish by itself


class Task(NamedTuple):
    name: str
    run_id: UUID


class Lane(NamedTuple):
    tenant: str
    backlog: bool


@dataclass(eq=False)
class _Slot:
    task: Task
    tenant: str  # empty at first, for a task that never had to queue
    is_spare: bool = False
    lease: Lease | None = None
    lost_at: float | None = None
    stray: thread_pool.Stray = field(default_factory=thread_pool.Stray)


class Scheduler:
    """Runs `concurrency` tasks at once, and keeps half as many spare slots, of which a tenant may have one.

    A spare slot is for a resumed run, or for the run of a tenant that has nothing else running here.
    """

    def __init__(self, concurrency: int, perform: Callable[[str, UUID], object]) -> None:
        self._concurrency, self._spare, self._perform = concurrency, concurrency // 2, perform
        self._batch = min(4 * concurrency, queries.BATCH)
        self._slots: set[_Slot] = set()
        self._arrivals: dict[Task, None] = {}  # these dicts are queues that hold nothing twice
        self._queues: dict[Lane, dict[Task, None]] = {}
        self._has_more: set[Lane] = set()  # in the database, when it was last read
        self._served: dict[str, int] = {}  # each tenant's last turn
        self._turns = itertools.count(1)
        self._polls_at = 0.0
        self._has_polled = False  # until then it knows only of the tenants whose messages came first
        self._mutex = threading.RLock()
        self.needs_tending = threading.Event()

    def offer(self, task: Task) -> None:
        """Take a message. It never waits, and makes no query."""
        with self._mutex:
            if len(self._arrivals) < 10 * LONGEST_QUEUE:
                self._arrivals[task] = None
            self._dispatch()
            if self._arrivals:
                self.needs_tending.set()

    def tend(self) -> None:
        """Call it often, from one thread, and as soon as `needs_tending` is set."""
        self.needs_tending.clear()
        self._free_hung_slots()
        self._sort_arrivals()
        if time.monotonic() >= self._polls_at:
            self._polls_at = time.monotonic() + POLL_SECONDS
            try:
                self._poll()
            finally:
                self._has_polled = True
        with self._mutex:
            self._dispatch()

    def _dispatch(self) -> None:
        while slot := self._fill_slot():
            thread_pool.start(partial(self._work, slot))

    def _fill_slot(self) -> _Slot | None:
        if slot := self._choose() if self._has_polled and not shutdown.has_begun() else None:
            self._slots.add(slot)
        return slot

    def _choose(self) -> _Slot | None:
        spared = [slot.tenant for slot in self._slots if slot.is_spare]
        is_full = len(self._slots) - len(spared) >= self._concurrency
        if is_full and len(spared) >= self._spare:
            return None
        running = Counter(slot.tenant for slot in self._slots)
        lanes = [lane for lane in self._queues if not thread_pool.has_too_many_strays(lane.tenant)]
        if is_full:
            lanes = [
                lane for lane in lanes if lane.tenant not in spared and not (lane.backlog and running[lane.tenant])
            ]
        if lanes:
            lane = min(lanes, key=lambda lane: (running[lane.tenant], self._served.get(lane.tenant, 0), lane.backlog))
            task = _pop(self._queues[lane])
            if not self._queues[lane]:
                del self._queues[lane]
                if lane in self._has_more:
                    self._polls_at = 0
                    self.needs_tending.set()
            if task.name == wakeups.LOOK_UP:  # a run's turn counts at its claim, so a doubled message costs none
                self._served[lane.tenant] = next(self._turns)
            return _Slot(task, lane.tenant, is_spare=is_full)
        # With nobody to take turns with or to turn away, a task starts without the query that would tell whose it is.
        if self._arrivals and not is_full and not thread_pool.overrun():
            return _Slot(_pop(self._arrivals), "")
        return None

    def _work(self, slot: _Slot | None) -> None:
        """Perform one task after another, each in an empty context, so that none sees another tenant's variables."""
        while slot:
            try:
                Context().run(self._occupy, slot)
            except BaseException:  # such as a node's own KeyboardInterrupt
                logger.exception("Could not finish with run %s", slot.task.run_id)
            with self._mutex:
                self._slots.discard(slot)
                slot = self._fill_slot()
                self._dispatch()

    def _occupy(self, slot: _Slot) -> None:
        driver.on_claim.set(partial(self._claimed, slot))
        with slot.stray:
            self._perform(*slot.task)

    def _claimed(self, slot: _Slot, lease: Lease) -> None:
        pooling.tenant.set(lease.run.tenant.slug)
        with self._mutex:
            slot.lease, slot.tenant = lease, lease.run.tenant.slug
            self._served[slot.tenant] = next(self._turns)

    def _free_hung_slots(self) -> None:
        """A node that hangs keeps its thread even when its run is cancelled, but it need not keep its slot."""
        now = time.monotonic()
        with self._mutex:
            for slot in [slot for slot in self._slots if slot.lease and slot.lease.lost]:
                slot.lost_at = slot.lost_at or now
                if now - slot.lost_at > GRACE_SECONDS:
                    logger.warning(
                        "Run %s is no longer this worker's, and its thread is left behind.", slot.task.run_id
                    )
                    slot.stray.abandon(slot.tenant)
                    self._slots.remove(slot)
            self._dispatch()

    def _sort_arrivals(self) -> None:
        with self._mutex:
            tasks = list(itertools.islice(self._arrivals, LONGEST_QUEUE))
            started = [slot.task for slot in self._slots if not slot.tenant]
        if not tasks:
            return
        lanes = queries.lanes_of([task.run_id for task in (*tasks, *started)])
        found = {pk: Lane(tenant, backlog) for pk, tenant, backlog in lanes}
        with self._mutex:
            for slot in self._slots:
                if slot.task.run_id in found:
                    slot.tenant = found[slot.task.run_id].tenant
            for task in tasks:
                if task in self._arrivals:  # or it has started meanwhile
                    del self._arrivals[task]
                    if task.run_id in found:
                        tenant, backlog = found[task.run_id]
                        self._enqueue(Lane(tenant, backlog and task.name == wakeups.ADVANCE), task)
            if self._arrivals:
                self.needs_tending.set()

    def _enqueue(self, lane: Lane, task: Task) -> None:
        if len(queue := self._queues.setdefault(lane, {})) < LONGEST_QUEUE:
            queue[task] = None

    def _poll(self) -> None:
        """Queue the runs that no message has brought: an import's, a lost message's, or those at a busier worker."""
        now = clock.now()
        if not queries.first_overdue_run(now):
            return
        for tenant_id, tenant, has_resumed, has_backlog in queries.tenants_with_overdue_runs(now):
            for backlog, has_overdue in ((False, has_resumed), (True, has_backlog)):
                if has_overdue and not thread_pool.has_too_many_strays(tenant):
                    self._fetch(tenant_id, Lane(tenant, backlog), now)

    def _fetch(self, tenant_id: int, lane: Lane, now: datetime) -> None:
        with self._mutex:
            queued = list(self._queues.get(lane, ()))
            known = {task.run_id for task in (*queued, *(slot.task for slot in self._slots if not slot.lease))}
        if len(queued) >= LONGEST_QUEUE:
            return
        # While this worker has some of the lane's runs, the others are most likely queued at other workers.
        overdue = queries.overdue_runs_of_tenant(tenant_id, lane.backlog, now - wakeups.SURELY_LOST if queued else now)
        # No more than it will soon start, since they are hidden from other workers for a while, even if this one dies.
        run_ids = [run_id for (run_id,) in overdue if run_id not in known][: self._batch]
        if not queued:
            (self._has_more.add if len(run_ids) == self._batch else self._has_more.discard)(lane)
        if not run_ids:
            return
        # Postponed, so that other workers fetch other runs.
        transitions.unless_locked(run_ids).filter(status=Status.QUEUED).update(due_at=now + wakeups.REDELIVERY)
        with self._mutex:
            for run_id in run_ids:
                self._enqueue(lane, Task(wakeups.ADVANCE, run_id))


def trouble() -> str:
    """Why this worker cannot take work, or some tenant's. Empty if it can."""
    if overrun := thread_pool.overrun():
        return f"too many of its threads hang in the cancelled nodes or timed-out tools of {', '.join(overrun)}"
    if pooling.pool and pooling.pool.is_blocked():
        return "nodes or tools keep its connections in transactions"
    return ""


def _pop(queue: dict[Task, None]) -> Task:
    del queue[task := next(iter(queue))]
    return task
