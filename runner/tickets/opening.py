"""Opening a ticket. The caller holds the run's lock."""

from textwrap import shorten
from typing import Any

from runner.graph.actions import Action
from runner.graph.rules import Allow, Deny, Rule
from runner.models import Run, Ticket
from runner.models.call import CallStatus, Kind
from runner.models.notice import NoticeKind
from runner.models.ticket import TicketStatus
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
    escalated = _escalated_before(ticket.run, action)
    if escalated and isinstance(verdict, Allow):
        verdict = terms.rule_of(escalated)
    if not isinstance(verdict, Rule):
        _answer_by_rule(request, verdict)
        return None
    if not (ticket.summary or ticket.facts):  # `ctx.run` has none of its own to give
        ticket.summary, ticket.facts = (
            (earlier.summary, earlier.facts) if earlier else _given_before(ticket.run, action)
        )
    if escalated:
        ticket.is_referred, ticket.escalate_to, ticket.escalated_at = (
            True,
            escalated.escalate_to,
            escalated.escalated_at,
        )
    terms.set_action(ticket, action)
    return verdict


def _escalated_before(run: Run, action: Action[Any]) -> Ticket | None:
    """Sending a request back, or having it asked again, must not shake off a reviewer's escalation."""
    tickets = run.tickets.filter(tool=action.tool.name, scope=action.tool.scope_of(action))
    last = tickets.exclude(status=TicketStatus.OPEN).order_by("created_at").last()
    return last if last and last.is_referred and last.spent_by_id is None else None


def _given_before(run: Run, action: Action[Any]) -> tuple[str, dict[str, Any]]:
    """What the node would have shown, when the rule last let this action pass without a ticket."""
    asked = run.calls.filter(kind=Kind.APPROVAL, tool=action.tool.name, digest=action.digest, status=CallStatus.DONE)
    result = asked.order_by("step").values_list("result", flat=True).last() or {}
    return result.get("summary", ""), result.get("facts", {})


def _pose(ticket: Ticket, request: QuestionRequest) -> Rule:
    ticket.tool, ticket.args, ticket.digest = "ask", request.call.args, request.call.digest
    ticket.label, ticket.schema = shorten(request.question, 120, placeholder="…"), request.schema
    terms.set_listing(ticket)
    return request.rule


def _answer_by_rule(request: TicketRequest, verdict: Allow | Deny) -> None:
    call, answer = request.call, {"args": request.action.stored, "comment": verdict.reason}
    if isinstance(verdict, Deny):
        closing.answer(call, answer | {"outcome": "denied"})
    elif call.kind == Kind.APPROVAL:
        closing.answer(call, answer | {"outcome": "approved", "summary": request.summary, "facts": request.facts})
    else:
        call.status = CallStatus.PENDING
        call.save(force_insert=journal.is_new(call))
