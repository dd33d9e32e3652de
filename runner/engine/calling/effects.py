"""Performing an effect: it happens once, or a person is told."""

from datetime import timedelta
from typing import Any

from runner.engine import shutdown, switching
from runner.engine.calling import attempts, lookups, outcomes, results
from runner.engine.calling.outcomes import Send
from runner.engine.dry_runs import WouldAct
from runner.graph.actions import Action
from runner.graph.exceptions import TryLater
from runner.graph.tools import Tool
from runner.models import Call, Run
from runner.models.call import CallStatus
from runner.store import clock, doubt, fence, journal, restores
from runner.store.halts import Paused, SwitchedOff, TicketRequest
from runner.store.leases import Lease
from runner.store.sql import batch, rows
from runner.tickets import approvals, policy

MOST_RESENDS = 10
LONGEST_MARGIN = timedelta(hours=1)


def perform(lease: Lease, call: Call, asked: Action[Any], *, as_proposed: bool) -> Call:
    """Take the call from wherever the journal left it to a final status, or pause the run."""
    if lease.run.fork_of:
        raise WouldAct(lease.run, "effect", [TicketRequest(call, asked)])
    while not results.is_final(call):
        if call.status in (CallStatus.WAITING, CallStatus.IN_DOUBT) or (call.due_at and call.due_at > clock.now()):
            raise Paused([call])
        with shutdown.postponed(lease):
            is_unsent = call.status == CallStatus.PENDING
            call = _send(lease, call, asked, as_proposed) if is_unsent else _recover(lease, call, asked)
    return call


def _send(lease: Lease, call: Call, asked: Action[Any], as_proposed: bool) -> Call:
    """Send a call that has certainly not happened. Its intent commits first, and spends its approval."""
    is_suspect = restores.may_have_happened(lease.run, call)
    if journal.is_new(call) and asked.tool.approval is None and not is_suspect:
        intent = rows.copy(call)
        _intend(intent, asked)
        if lease.try_write([intent], {}, barred=_switches(lease.run, call)):
            return _call_provider(lease, intent, asked, is_resend=False)
    reads = [*journal.reads(call), *approvals.reads(lease.run, call, asked), *fence.reads(lease.run)]
    with lease.locked(reads) as run:
        if not journal.is_new(call):
            journal.refresh(call)  # a late result may have come in
            if call.status != CallStatus.PENDING:
                return call
        cleared = approvals.clear(run, call, asked, as_proposed=as_proposed)
        off = _switched_off(run, call) if isinstance(cleared, approvals.Cleared) else []
        if isinstance(cleared, approvals.Cleared) and not off:
            _intend(call, cleared.action)
            if is_suspect:
                restores.question(call)
            batch.save(call)
            approvals.spend(cleared, call)
    if off:
        raise SwitchedOff(off[0])
    if isinstance(cleared, TicketRequest):
        raise Paused([call], [cleared])
    return _call_provider(lease, call, cleared.action, is_resend=False) if cleared and not is_suspect else call


def _recover(lease: Lease, call: Call, asked: Action[Any]) -> Call:
    """A send's outcome is unknown. Look it up; else resend it under the same key; else tell a person."""
    action = asked.tool.restore(call.args)
    if found := lookups.look_up(lease.run, call, action):
        return found
    with lease.locked() as run:
        journal.refresh(call)
        if call.status not in (CallStatus.SENDING, CallStatus.UNKNOWN):
            return call
        if not _may_resend(call, action.tool):
            doubt.declare(run, call)
            return call
        if not (off := _switched_off(run, call)):
            call.status, call.due_at = CallStatus.UNKNOWN, None
            call.attempts, call.deadline = call.attempts + 1, clock.now() + action.tool.timeout
            call.save()
    if off:
        raise SwitchedOff(off[0])
    return _call_provider(lease, call, action, is_resend=True)


def _switches(run: Run, call: Call) -> list[str]:
    return [*switching.of_call(run, call), restores.HOLD]


def _switched_off(run: Run, call: Call) -> list[str]:
    return sorted(fence.switched_off(run).intersection(_switches(run, call)))


def _intend(call: Call, action: Action[Any]) -> None:
    tool, now = action.tool, clock.now()
    call.status, call.due_at, call.error = CallStatus.SENDING, None, ""
    call.args, call.scope = action.stored, tool.scope_of(action)
    call.attempts, call.deadline = call.attempts + 1, now + tool.timeout
    if call.first_sent_at is None:
        call.first_sent_at = now
        if tool.key_lifetime:
            call.resend_until = now + tool.key_lifetime - min(tool.key_lifetime / 10, LONGEST_MARGIN)


def _may_resend(call: Call, tool: Tool[..., Any]) -> bool:
    """Only while the provider still knows the key. That a look-up found nothing does not make it safe."""
    in_time = call.resend_until is not None and clock.now() < call.resend_until
    return tool.key_lifetime is not None and in_time and call.setbacks < MOST_RESENDS


def _call_provider(lease: Lease, call: Call, action: Action[Any], *, is_resend: bool) -> Call:
    send = Send(lease.run.pk, call.pk, action.tool, call.attempts, is_resend)
    start_by = min(filter(None, [call.deadline, call.resend_until if is_resend else None]))

    def in_time() -> None:
        if clock.now() >= start_by:
            raise TryLater("Not sent: its deadline had already passed.")

    handle = policy.handle(lease.run, call, action)
    outcome = attempts.make(action, handle, last_check=in_time, if_late=lambda late: outcomes.record(send, late))
    return outcomes.record_first(lease, call, send, outcome)
