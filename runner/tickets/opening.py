"""Opening a ticket. The caller holds the run's lock."""

from textwrap import shorten
from typing import Any

from runner.graph.actions import Action
from runner.graph.rules import Allow, Deny, Rule
from runner.models import Call, Run, Ticket
from runner.models.call import CallStatus, Kind
from runner.models.notice import NoticeKind
from runner.store import clock, journal, trace
from runner.store.halts import QuestionRequest, TicketRequest
from runner.tickets import approvals, closing, deadlines, policy, terms


def open_ticket(run: Run, request: TicketRequest | QuestionRequest) -> None:
    """Open the ticket that the request needs. If a rule demands none after all, the call does not wait."""
    if not journal.is_new(request.call):
        request.call.refresh_from_db()
        if request.call.status != CallStatus.PENDING:  # a late result came in while the node was unwinding
            return
    ticket = Ticket(tenant_id=run.tenant_id, run=run, call=request.call, created_at=clock.now())
    ticket.summary, ticket.facts = request.summary, request.facts
    rule = _pose(ticket, request) if isinstance(request, QuestionRequest) else _propose(ticket, request)
    if rule is None:
        return
    call = request.call
    call.status, call.due_at = CallStatus.WAITING, None
    call.save(force_insert=journal.is_new(call))
    ticket.proposed_args, ticket.expires_at = ticket.args, ticket.created_at + rule.expires_in
    terms.set_rule(ticket, rule)
    deadlines.schedule(ticket)
    ticket.save(force_insert=True)
    name = "answer_required" if ticket.is_question else "approval_required"
    trace.record(run, "interrupt", name, ticket=str(ticket.pk), role=ticket.role, action=ticket.label)
    deadlines.announce(ticket, NoticeKind.OPENED)


def _propose(ticket: Ticket, request: TicketRequest) -> Rule | None:
    action = request.action
    if request.replaces:
        approvals.void(*request.replaces)
    earlier = approvals.void_unspent(ticket.run, action, "A newer request for the same action replaced it.")
    verdict = policy.evaluate(ticket.run, ticket.call, action)
    policy.entry(ticket.run, action, verdict, "opening").save()
    if not isinstance(verdict, Rule):
        _answer_by_rule(ticket.call, action, verdict)
        return None
    if earlier and not (ticket.summary or ticket.facts):  # `ctx.run` has none of its own to give
        ticket.summary, ticket.facts = earlier.summary, earlier.facts
    terms.set_action(ticket, action)
    return verdict


def _pose(ticket: Ticket, request: QuestionRequest) -> Rule:
    ticket.tool, ticket.args, ticket.digest = "ask", request.call.args, request.call.digest
    ticket.label, ticket.schema = shorten(request.question, 120, placeholder="…"), request.schema
    terms.set_listing(ticket)
    return request.rule


def _answer_by_rule(call: Call, action: Action[Any], verdict: Allow | Deny) -> None:
    outcome = "approved" if isinstance(verdict, Allow) else "denied"
    if outcome == "approved" and call.kind == Kind.EFFECT:
        call.status = CallStatus.PENDING
        call.save(force_insert=journal.is_new(call))
    else:
        closing.answer(call, {"outcome": outcome, "args": action.stored, "comment": verdict.reason})
