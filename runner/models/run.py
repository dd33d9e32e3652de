"""Runs, the messages about them, and the workers that take them."""

import os
import time
from datetime import datetime
from uuid import UUID, uuid5

from django.db import models
from django.db.models import Q

from runner.models.fields import AmountField, JsonField, ProseField
from runner.models.people import Member, Tenant


def new_id(at: datetime | None = None) -> UUID:
    """A version 7 UUID. It starts with the time, so new rows land together in an index."""
    random = int.from_bytes(os.urandom(10)) & ~(0xF << 76 | 0x3 << 62)
    return UUID(int=first_id(at.timestamp() if at else time.time()).int | 0x7 << 76 | 0x2 << 62 | random)


def first_id(timestamp: float) -> UUID:
    """Less than any id that is made from this millisecond on, so a range of dates is a range of ids."""
    return UUID(int=max(int(timestamp * 1000), 0) << 80)


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    HELD = "held"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


MOVING = [Status.QUEUED, Status.RUNNING]
UNFINISHED = [*MOVING, Status.WAITING, Status.HELD]
ENDED = [Status.DONE, Status.FAILED, Status.CANCELLED]
MAY_GO_ON = [*UNFINISHED, Status.FAILED]  # a failed run may yet be resumed
TURN = "turn"  # why a child waits that has not begun
AWAITING_TURN = Q(status=Status.WAITING, stop_reason=TURN)
AT_WORK = Q(status__in=MAY_GO_ON) & ~AWAITING_TURN
FRUITLESS = Q(status__in=[Status.DONE, Status.CANCELLED]) & ~Q(stop_reason="success")


HOLDS_FOR_A_WORKER = ["crash_loop", "version_missing"]  # the node was cut off, and has not given up its calls


class Run(models.Model):
    """One execution of a graph. Its row is the lock and the fence for everything that belongs to it.

    Its counters are not `PositiveIntegerField`s, whose checks PostgreSQL would parse again at every step.
    """

    is_repeat = False  # runs.start found this run by its key, and started nothing

    id = models.UUIDField(primary_key=True, default=new_id)
    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+", db_index=False)
    graph = models.TextField()
    version = models.IntegerField()
    upgraded_from = models.IntegerField(null=True)
    # The state's fields that any of its versions marked, for when that version's code has gone.
    sensitive_fields = JsonField(null=True)
    key = models.TextField(null=True)  # noqa: DJ001 - NULLs do not collide in the unique constraint
    thread = models.TextField(null=True)  # noqa: DJ001
    input_digest = models.TextField()
    title = ProseField(default="")
    order = models.TextField(null=True)  # noqa: DJ001 - the input's field of that name, to find the run by
    amount = AmountField(null=True)  # what the input's field of that name asks for, for lists and totals
    currency = ProseField(default="", db_default="")
    requester = models.ForeignKey(Member, models.PROTECT, null=True, related_name="+", db_index=False)
    on_behalf_of = models.ForeignKey(Member, models.PROTECT, null=True, related_name="+", db_index=False)
    cancelled_by = models.ForeignKey(Member, models.PROTECT, null=True, related_name="+", db_index=False)
    again_of = models.UUIDField(null=True)  # the run that ended with nothing done, and that this one asks for again
    # The ids, as text, of everyone who has asked for it again, or is an author of its schedule: none may sign.
    asked_again_by = JsonField(null=True)
    fork_of = models.UUIDField(null=True)  # a fork is a dry run
    fork_step = models.IntegerField(null=True)
    parent = models.UUIDField(null=True)
    parent_call = models.UUIDField(null=True)  # the entry of the parent's journal that started it
    position = models.IntegerField(null=True)  # among that entry's children
    lineage = JsonField(null=True)  # each run above it, from the top: its `run`, its `graph` and the `node` that waits
    child_count = models.IntegerField(default=0, db_default=0)
    undoes = models.UUIDField(null=True)  # the run whose cancellation started it

    status = models.TextField(choices=Status, default=Status.QUEUED)
    stop_reason = ProseField(default="")
    error = ProseField(default="")
    held_by = models.TextField(default="")  # the target of the switch that holds it
    step = models.IntegerField(default=0)  # of the last checkpoint
    tokens = models.BigIntegerField(default=0)
    cost = AmountField(places=6, default=0)
    # What had been used when an operator last resumed the run past its budget, which then began afresh.
    waived_tokens = models.BigIntegerField(default=0)
    waived_cost = AmountField(places=6, default=0)

    epoch = models.BigIntegerField(default=0)  # grows with every change of status
    lapses = models.SmallIntegerField(default=0)  # leases lost in a row with no progress
    backlog = models.BooleanField(default=True)  # new or merely long work, which resumed runs overtake
    # When the sweeper should look: a running run's lease ends, a waiting run's timer fires,
    # or a queued run's message is taken for lost.
    due_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField()
    moved_at = models.DateTimeField()
    erased_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            # A moving run with no due time would be invisible to the sweeper for ever.
            models.CheckConstraint(name="run_moving_is_due", condition=~Q(status__in=MOVING) | Q(due_at__isnull=False)),
            models.CheckConstraint(
                name="run_stopped_says_why",
                condition=Q(status__in=MOVING, stop_reason="") | (~Q(status__in=MOVING) & ~Q(stop_reason="")),
            ),
            models.UniqueConstraint(
                name="run_key_once", fields=["key", "tenant", "graph"], condition=Q(key__isnull=False)
            ),
            # However many people ask at once, a request has one successor, and so is never paid twice.
            models.UniqueConstraint(name="run_again_once", fields=["again_of"], condition=Q(again_of__isnull=False)),
            models.UniqueConstraint(
                name="run_child_once", fields=["parent_call", "position"], condition=Q(parent_call__isnull=False)
            ),
            models.UniqueConstraint(name="run_undone_once", fields=["undoes"], condition=Q(undoes__isnull=False)),
            models.UniqueConstraint(
                name="run_one_per_thread",
                fields=["tenant", "thread"],
                condition=Q(thread__isnull=False, status__in=UNFINISHED),
            ),
        ]
        indexes = [
            # Read by the sweeper, for lapsed leases, timers and lost messages.
            models.Index(name="run_due", fields=["status", "backlog", "due_at"], condition=Q(due_at__isnull=False)),
            # Read by the scheduler, for each tenant's next runs.
            models.Index(name="run_queued", fields=["tenant", "backlog", "due_at"], condition=Q(status=Status.QUEUED)),
            # Read by the sweeper and by operators. Held runs are few.
            models.Index(name="run_held", fields=["stop_reason", "graph"], condition=Q(status=Status.HELD)),
            # Read by the lists of runs, newest first.
            models.Index(name="run_by_tenant", fields=["tenant", "id"]),
            models.Index(name="run_by_requester", fields=["requester", "id"]),
            # Read by the search for runs.
            models.Index(name="run_by_order", fields=["tenant", "order", "id"], condition=Q(order__isnull=False)),
            models.Index(name="run_by_graph", fields=["tenant", "graph", "id"]),
            models.Index(name="run_by_reason", fields=["tenant", "stop_reason", "id"]),
            # Its later columns let the Health page count runs unread.
            models.Index(
                name="run_by_status", fields=["tenant", "status", "id", "stop_reason", "fork_of", "graph", "version"]
            ),
            # Read by the search for tickets that nobody can sign.
            models.Index(name="run_by_beneficiary", fields=["on_behalf_of"], condition=Q(on_behalf_of__isnull=False)),
            # Read by retention. An ended run is never due, and so a moving one costs this index nothing.
            models.Index(name="run_kept", fields=["tenant", "moved_at"], condition=Q(erased_at=None, due_at=None)),
            # Read by reports, for the runs that came to nothing in a period.
            models.Index(name="run_fruitless", fields=["tenant", "moved_at", "id"], condition=FRUITLESS),
            # Read by the lists of a run's children, and to count them by outcome.
            models.Index(name="run_by_parent", fields=["parent", "id"], condition=Q(parent__isnull=False)),
            # Read by children.advance.
            models.Index(
                name="run_child_at_work",
                fields=["parent_call", "position"],
                condition=Q(parent_call__isnull=False) & AT_WORK,
            ),
            models.Index(
                name="run_child_awaiting_turn",
                fields=["parent_call", "position"],
                condition=Q(parent_call__isnull=False) & AWAITING_TURN,
            ),
            # Read by erasure, for a run's forks.
            models.Index(name="run_by_origin", fields=["fork_of"], condition=Q(fork_of__isnull=False)),
            # Read by runs.start, for a thread's last state.
            models.Index(name="run_by_thread", fields=["tenant", "thread", "id"], condition=Q(thread__isnull=False)),
        ]

    @property
    def asker_ids(self) -> set[int]:
        """The members who cannot sign for it."""
        return set(filter(None, [self.requester_id, self.on_behalf_of_id, *map(int, self.asked_again_by or ())]))

    @property
    def ancestor_ids(self) -> list[UUID]:
        """From the top down."""
        return [UUID(above["run"]) for above in self.lineage or ()]

    @property
    def origin(self) -> UUID | None:
        """The run that its first state came from, if it is a fork, a child or an undoing run."""
        return self.fork_of or self.parent or self.undoes

    @property
    def seed(self) -> UUID:
        """What its calls' keys derive from. A child that is started again after a restore has a new id, but this."""
        if self.parent_call:
            return uuid5(self.parent_call, str(self.position))
        return uuid5(self.undoes, "undo") if self.undoes else self.pk

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def is_moving(self) -> bool:
        return self.status in MOVING

    @property
    def is_withdrawn(self) -> bool:
        """Cancelled by whoever asked for it."""
        return self.cancelled_by_id is not None and self.cancelled_by_id == self.requester_id

    @property
    def is_over(self) -> bool:
        """It will never move again. A failed run may yet be resumed."""
        return self.status in (Status.DONE, Status.CANCELLED)


class Message(models.Model):
    """A line of the conversation between a run's requester and its reviewers. It is never a decision."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="messages")
    author = models.ForeignKey(Member, models.PROTECT, related_name="+", db_index=False)
    text = ProseField()
    is_question = models.BooleanField(default=False)  # a reviewer's, which the requester is asked to answer
    created_at = models.DateTimeField()

    class Meta:
        ordering = ["id"]


class Worker(models.Model):
    """A worker process that has been heard from, and what it can run."""

    name = models.TextField(primary_key=True)
    graphs = JsonField()  # [name, version] pairs
    upgrades = JsonField(default=list)  # the same, of the earlier versions whose runs it can take over
    trouble = models.TextField(default="", db_default="")  # why it cannot take work
    seen_at = models.DateTimeField()
