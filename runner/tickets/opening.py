"""Opening a ticket. The caller holds the run's lock."""

from typing import Any

from runner.graph.actions import Action
from runner.graph.rules import Allow, Deny, Rule
from runner.models import Call, Run, Ticket
from runner.models.call import CallStatus, Kind
from runner.store import clock, journal, trace
from runner.store.halts import TicketRequest
from runner.tickets import approvals, closing, policy, terms


def open_ticket(run: Run, request: TicketRequest) -> Ticket | None:
    """Open the ticket that the rule demands. If it demands none after all, the call does not wait."""
    call, action = request.call, request.action
    earlier = approvals.void_unspent(run, action, "A newer request for the same action replaced it.")
    verdict = policy.evaluate(run, call, action)
    policy.entry(run, action, verdict, "opening").save()
    if not isinstance(verdict, Rule):
        answer_by_rule(call, action, verdict)
        return None
    call.status, call.due_at = CallStatus.WAITING, None
    call.save(force_insert=journal.is_new(call))
    now = clock.now()
    ticket = Ticket(
        tenant_id=run.tenant_id,
        run=run,
        call=call,
        proposed_args=action.stored,
        summary=request.summary or (earlier.summary if earlier else ""),
        facts=request.facts or (earlier.facts if earlier else {}),
        created_at=now,
        expires_at=now + verdict.expires_in,
    )
    terms.set_action(ticket, action)
    terms.set_rule(ticket, verdict)
    ticket.save(force_insert=True)
    trace.record(run, "interrupt", "approval_required", ticket=str(ticket.pk), role=ticket.role, action=ticket.label)
    return ticket


def answer_by_rule(call: Call, action: Action[Any], verdict: Allow | Deny) -> None:
    outcome = "approved" if isinstance(verdict, Allow) else "denied"
    if outcome == "approved" and call.kind == Kind.EFFECT:
        call.status = CallStatus.PENDING
        call.save(force_insert=journal.is_new(call))
    else:
        closing.answer(call, {"outcome": outcome, "args": action.stored, "comment": verdict.reason})
