"""A run's status, and the one table of how it may change.

Locks are always taken in this order: a run's row, its children's, their children's and so on; then a tool's scope or
a shared budget, from the top down; then a tool's limit; then the tenant's audit chain. So a child never locks its
parent, and `slots.offer`, which holds a limit first, takes only the runs that are free.
Whoever changes a run's calls or tickets holds its row first, so those need no locks of their own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.models import Func, QuerySet, Subquery, TextField, Value
from django.db.models.expressions import RawSQL

from runner.graph.encoding import Json
from runner.models import Call, ChildNotice, Event, Member, Notice, Run, Signature, Ticket
from runner.models.call import CallStatus
from runner.models.notice import NoticeKind
from runner.models.run import ENDED, HOLDS_FOR_A_WORKER, MOVING, Status
from runner.store import alerts, batch, clock, queries, trace, wakeups
from runner.store.sql import statements
from runner.store.sql.compiler import Bound, compiled, together
from runner.store.sql.statements import Statement

TRANSITIONS: dict[str, set[str]] = {
    Status.QUEUED: {Status.RUNNING, Status.HELD, Status.CANCELLED},
    Status.RUNNING: {Status.QUEUED, Status.WAITING, Status.HELD, Status.DONE, Status.FAILED, Status.CANCELLED},
    Status.WAITING: {Status.QUEUED, Status.CANCELLED},
    Status.HELD: {Status.QUEUED, Status.CANCELLED},
    Status.FAILED: {Status.QUEUED, Status.CANCELLED},
    Status.DONE: set(),
    Status.CANCELLED: set(),
}
DELIVERY = timedelta(seconds=1)  # how long a message gets before the sweeper may take it for lost
_LIMIT_SILENCE = Statement("SELECT set_config('idle_in_transaction_session_timeout', $1::text, true)")


@contextmanager
def locked(run_id: UUID, *, wait: bool = True) -> Iterator[Run]:
    """A transaction that holds the run's row, and the row as it is once held.

    Without `wait`, a row that someone else holds raises `Run.DoesNotExist`.
    """
    with _locked(run_id, wait=wait) as (run, _):
        yield run


@contextmanager
def locked_for_decision(ticket_id: UUID, member_id: int) -> Iterator[tuple[Run, Ticket, list[Member], list[Any]]]:
    """Hold the ticket's run. Gives it, the ticket, and the rows of `queries.member_by_id` and `delegations_to`."""
    reads = queries.ticket_with_call.bound(ticket_id), queries.member_by_id.bound(member_id)
    with _locked(ticket_id, *reads, queries.delegations_to.bound(member_id), is_ticket=True) as (run, found):
        tickets, by_role, held = found
        yield run, tickets[0], by_role, held


@contextmanager
def locked_for_sending(run_id: UUID, call: Call) -> Iterator[tuple[Run, list[Ticket], list[Signature]]]:
    """Hold the run. Gives it, the approvals that the call could spend, and the signatures on those."""
    approvals = queries.spendable_approvals.bound(run_id, call.pk, call.tool, call.digest)
    with _locked(run_id, approvals, queries.spendable_signatures.bound(run_id, call.pk)) as (run, found):
        yield run, found[0], found[1]


@contextmanager
def _locked(key: UUID, *reads: Bound, is_ticket: bool = False, wait: bool = True) -> Iterator[tuple[Run, list[Any]]]:
    """The lock and `reads` share a round trip. Each read is a later statement, and sees what the last holder wrote."""
    # A process that froze in here would hold the row for ever, so the server ends its session after a lease.
    is_own = statements.on_postgresql() and not connection.in_atomic_block
    with batch.atomic():
        found, *rest = together(_lock.bound(key, is_ticket, wait, is_own, _patience()), *reads)
        if not found:
            raise Run.DoesNotExist
        yield found[0], rest


@compiled
def _lock(key: UUID, is_ticket: bool, wait: bool, is_limited: bool, milliseconds: str) -> QuerySet[Run]:
    run_id: Any = Subquery(Ticket.objects.filter(pk=key).values("run_id")) if is_ticket else key
    run = Run.objects.select_for_update(no_key=True, skip_locked=not wait).filter(pk=run_id)
    limit = Func(
        Value("idle_in_transaction_session_timeout"),
        milliseconds,
        Value(True),
        function="set_config",
        output_field=TextField(),
    )
    return run.annotate(_=limit) if is_limited else run


def lock_all(runs: QuerySet[Run]) -> None:
    """Hold many runs until the caller's transaction ends, or has been silent for a lease."""
    limit_silence()
    lock_too(runs)


def lock_too(runs: QuerySet[Run]) -> None:
    """Inside `locked`, hold these runs as well."""
    list(runs.select_for_update(no_key=True).order_by("pk").values_list("pk"))


def lock_if_free(run_id: UUID) -> Run | None:
    """Hold a run until the caller's transaction ends, unless someone else holds it."""
    return next(iter(_lock(run_id, False, False, False, _patience())), None)


def limit_silence() -> None:
    """Have the server end the caller's transaction, and so its locks, once it has been silent for a lease."""
    if statements.on_postgresql():
        statements.execute((_LIMIT_SILENCE, [_patience()]))


def _patience() -> str:
    return f"{max(clock.lease().total_seconds(), 1) * 1000:.0f}"


def unless_locked(run_ids: list[UUID]) -> QuerySet[Run]:
    """For an update that must neither wait for a frozen process's lock nor, frozen itself, hold one."""
    if connection.vendor != "postgresql":
        return Run.objects.filter(pk__in=run_ids)
    free = f"SELECT id FROM {Run._meta.db_table} WHERE id = ANY(%s) FOR NO KEY UPDATE SKIP LOCKED"
    return Run.objects.filter(pk__in=RawSQL(free, [run_ids]))


def is_left_behind(run: Run) -> bool:
    """Its thread has gone on with a later run, so it can never be queued again."""
    later = Run.objects.filter(tenant_id=run.tenant_id, thread=run.thread, created_at__gt=run.created_at)
    return bool(run.thread) and later.exists()


def changes(run: Run, status: str, reason: str = "", **fields: Any) -> dict[str, Any]:
    """The columns that move `run`. The new epoch fences out whoever knew the run before."""
    if status not in TRANSITIONS[run.status]:
        raise AssertionError(f"A run cannot go from {run.status} to {status}.")
    moved = {"status": status, "stop_reason": reason, "epoch": run.epoch + 1, "moved_at": clock.now()}
    return {"due_at": None, "error": "", "held_by": ""} | moved | fields


def move(run: Run, status: str, reason: str = "", **fields: Any) -> None:
    """Move a locked run."""
    columns = changes(run, status, reason, **fields)
    vars(run).update(columns)
    batch.save(run, *columns)
    for event in events(run, columns):
        batch.save(event)


def events(run: Run, columns: dict[str, Any]) -> list[Event | Notice | ChildNotice]:
    """The unsaved news of the move that `columns` make, for webhooks and whoever waits. It commits with that move."""
    if columns["status"] in MOVING or run.fork_of:
        return []
    about = {"tenant_id": run.tenant_id, "run_id": run.pk, "created_at": columns["moved_at"]}
    news: list[Event | Notice | ChildNotice] = []
    if getattr(settings, "SIGNOFF_WEBHOOKS", None):
        news.append(Event(**about, **{name: columns[name] for name in ("epoch", "status", "stop_reason")}))
    if run.parent and columns["status"] in ENDED:
        news.append(batch.new(ChildNotice, run_id=run.parent))
    # Its parent's end tells of a child's. One that has failed keeps that from coming.
    if run.requester_id and columns["status"] in ([Status.FAILED] if run.parent else ENDED):
        news.append(batch.new(Notice, kind=NoticeKind.ENDED, **about))
    return news


def stop(run: Run, status: str, reason: str, message: str, *, for_signers: bool = False, **detail: Json) -> None:
    """Hold or fail a locked run, and tell the operators."""
    left = alerts.leave_for_resume(run) if reason in HOLDS_FOR_A_WORKER else []
    for tool in sorted({call.tool for call in left}):
        message += f" `{tool}` was under way when it stopped. Going on will not make it happen twice."
    move(run, status, reason, error=message, lapses=0)
    if status == Status.HELD:
        trace.record(run, "interrupt", reason, error=message, **detail)
    else:
        trace.record(run, "graph", status, stop_reason=reason, error=message, **detail)
    if run.fork_of is None:
        alerts.alert(run, reason, message, for_signers=for_signers)
    alerts.declare_all_in_doubt(run, but=left)


def requeue(run: Run, cause: str, *, backlog: bool = False, lapses: int = 0, **detail: Json) -> None:
    """Queue a locked run, and wake a worker once that has committed."""
    move(run, Status.QUEUED, due_at=clock.now() + DELIVERY, backlog=backlog, lapses=lapses)
    trace.record(run, "resume", cause, **detail)
    wakeups.after_commit(run.pk, backlog=backlog)


def wake(run: Run, cause: str, **detail: Json) -> None:
    """One of a locked run's waits has ended. A run that is moving needs no message: it reads its waits as it parks."""
    in_doubt = (run.status, run.stop_reason) == (Status.HELD, "in_doubt")
    if run.status == Status.WAITING or (in_doubt and not run.calls.filter(status=CallStatus.IN_DOUBT).exists()):
        requeue(run, cause, **detail)
    elif not run.is_over:
        trace.record(run, "resume", cause, **detail)
