"""Finding the work that no message announces. Every worker sweeps, in bounded batches."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from runner import registry
from runner.engine import failures
from runner.models import Call, ChildNotice, Recheck, Run, Ticket
from runner.models.call import CallStatus
from runner.models.run import HOLDS_FOR_A_WORKER, Status
from runner.models.ticket import TicketStatus
from runner.schedules import firing
from runner.store import alerts, children, clock, leases, queries, slots, transitions, wakeups
from runner.store.wakeups import REDELIVERY, SURELY_LOST
from runner.tickets import lifecycle, rechecks

logger = logging.getLogger("signoff.worker")
BATCH = queries.BATCH
LONGEST_LOOK_UP_GAP = timedelta(hours=1)
_resent_at = datetime.min.replace(tzinfo=UTC)


def sweep(within: Q | None = None) -> bool:
    """Act on what is due, for one tenant if `within` names it. True if a batch was full, and more may be due."""
    is_full = max(fire_deadlines(within), consult_graphs(within))
    return bool(queries.first_due_backlog(clock.now()) and slots.offer_due(within or Q())) or is_full


def fire_deadlines(within: Q | None = None) -> bool:
    """The part of a sweep that runs no graph's code, and so cannot be held up by any."""
    now, scope = clock.now(), within or Q()
    firsts = (queries.first_due_run, queries.first_due_ticket, queries.first_due_doubt)
    if not (any(due(now) for due in firsts) or queries.first_run_held_for_a_worker() or queries.first_child_notice()):
        return False
    jobs = (_revoke_lapsed, _fire_timers, _mind_tickets, _look_up_doubts, _release_switched_on, _release_versions)
    return max([job(scope) for job in (_doubt_lapsed_keys, *jobs, _mind_children)]) == BATCH


def offer_slots(within_seconds: float) -> bool:
    """Wake the calls whose turn has come. True if another's may come that soon, and should not wait for a sweep."""
    if not queries.first_due_backlog(clock.now() + timedelta(seconds=within_seconds)):
        return False
    slots.offer_due(Q())
    return True


def consult_graphs(within: Q | None = None) -> bool:
    """The part of a sweep that runs graphs' code, which may be slow. A worker gives it a thread of its own."""
    return max(fire_schedules(within), recheck_tickets(within))


def fire_schedules(within: Q | None = None) -> bool:
    return bool(queries.first_due_schedule(clock.now())) and firing.fire_due(within or Q()) == BATCH


def recheck_tickets(within: Q | None = None) -> bool:
    if not queries.first_recheck():
        return False
    noted = Ticket.objects.filter(within or Q(), pk__in=Recheck.objects.values("ticket_id"))
    return _each_locked(noted.values_list("run_id", flat=True), rechecks.catch_up) == BATCH


def redeliver() -> bool:
    """Send again for queued runs whose messages were lost. True if more are likely to need it soon.

    It is for a project's own Celery workers: `signoff worker` has a scheduler, which reads such runs itself.
    As long as the broker holds any message, a queued run may just be waiting its turn: a backlog is never sent twice.
    But a resumed run's message overtakes the backlog, so one that is long overdue was lost.
    """
    global _resent_at
    now = clock.now()
    batch = found = queries.overdue_runs(now)[:BATCH]
    if batch and not wakeups.all_delivered():
        batch = [row for row in batch if not row[1] and row[2] and row[2] <= now - SURELY_LOST]
    if batch:  # postponed, so that other sweepers do not send for them too
        transitions.unless_locked([row[0] for row in batch]).filter(status=Status.QUEUED).update(
            due_at=now + REDELIVERY
        )
    for run_id, backlog, _ in batch:
        wakeups.after_commit(run_id, backlog=backlog)
    _resent_at = now if batch else _resent_at
    return len(found) == BATCH and now - _resent_at < SURELY_LOST  # or it is only a backlog, with its messages


def _revoke_lapsed(scope: Q) -> int:
    return _each_due_run(scope, Status.RUNNING, leases.revoke)


def _fire_timers(scope: Q) -> int:
    return _each_due_run(scope, Status.WAITING, lambda run: transitions.requeue(run, "timer"))


def _release_switched_on(scope: Q) -> int:
    return _each_due_run(scope, Status.HELD, lambda run: transitions.requeue(run, "switched_on", target=run.held_by))


def _each_due_run(scope: Q, status: str, act: Callable[[Run], None]) -> int:
    now = clock.now()
    due = Run.objects.filter(scope, status=status, backlog=False, due_at__lte=now).order_by("due_at")

    def if_still_due(run: Run) -> None:
        if run.status == status and run.due_at and run.due_at <= now:
            act(run)

    return _each_locked(due.values_list("pk", flat=True), if_still_due)


def _mind_tickets(scope: Q) -> int:
    due = Ticket.objects.filter(scope, status=TicketStatus.OPEN, due_at__lte=clock.now()).order_by("due_at")

    def mind(run: Run) -> None:
        for ticket in due.filter(run=run):
            ticket.run = run
            lifecycle.act_on_deadlines(ticket)
            if ticket.is_open:  # time alone changes what some rules say
                Recheck.objects.create(ticket=ticket)

    return _each_locked(due.values_list("run_id", flat=True), mind)


def _mind_children(scope: Q) -> int:
    noted = Run.objects.filter(scope, pk__in=ChildNotice.objects.values("run_id"))
    return _each_locked(noted.values_list("pk", flat=True), children.catch_up)


def _look_up_doubts(scope: Q) -> int:
    due = Call.objects.filter(scope, status=CallStatus.IN_DOUBT, due_at__lte=clock.now()).order_by("due_at")

    def look_up(run: Run) -> None:
        for call in due.filter(run=run):
            gap = min(timedelta(seconds=2 ** min(call.setbacks + 1, 20)), LONGEST_LOOK_UP_GAP)
            call.due_at, call.setbacks = clock.now() + gap, call.setbacks + 1
            call.save(update_fields=["due_at", "setbacks"])
            wakeups.after_commit(run.pk, task=wakeups.LOOK_UP)

    return _each_locked(due.values_list("run_id", flat=True), look_up)


def _doubt_lapsed_keys(scope: Q) -> int:
    """A held run's send was left for the run to settle. Once its key has lapsed, only a look-up or a person can."""
    lapsed = Call.objects.filter(status=CallStatus.UNKNOWN, resend_until__lte=clock.now())
    held = Run.objects.filter(scope, status=Status.HELD, stop_reason__in=HOLDS_FOR_A_WORKER)

    def doubt(run: Run) -> None:
        for call in lapsed.filter(run=run) if run.status == Status.HELD else ():
            alerts.declare_in_doubt(run, call)

    with_lapsed = held.filter(Exists(lapsed.filter(run=OuterRef("pk"), step=OuterRef("step"))))
    return _each_locked(with_lapsed.values_list("pk", flat=True), doubt)


def _release_versions(scope: Q) -> int:
    known = registry.loaded().keys() | registry.upgradable()
    mine = reduce(or_, (Q(graph=name, version=version) for name, version in known), Q(pk=None))
    held = Run.objects.filter(scope, mine, status=Status.HELD, stop_reason="version_missing")

    def release(run: Run) -> None:
        if run.stop_reason == "version_missing":
            transitions.requeue(run, "version_loaded", backlog=True)

    return _each_locked(held.values_list("pk", flat=True), release)


def _each_locked(run_ids: "QuerySet[Any, UUID]", act: Callable[[Run], None]) -> int:
    """Act on a batch of runs, each under its own lock. One that is locked now is found again next time."""
    done = 0
    for run_id in list(run_ids[:BATCH]):
        try:
            with suppress(Run.DoesNotExist), transitions.locked(run_id, wait=False) as run:
                act(run)
                done += 1
        except Exception as error:  # or one broken run would keep every later deadline from firing
            if failures.is_outage(error):
                raise
            logger.exception("Could not sweep run %s", run_id)
    return done
