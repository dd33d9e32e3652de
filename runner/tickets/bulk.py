"""Deciding several tickets together. Each is decided by itself, through `decide`, as the version that was shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from runner.delegations import Authority
from runner.errors import Invalid, SignoffError
from runner.models import Ticket
from runner.tickets import deciding, eligibility, locking, signing

MOST = 200


@dataclass(frozen=True)
class Line:
    ticket: Ticket
    resume_token: str
    problem: str  # why it is, or was, left out


def preview(shown: Mapping[UUID, str], who: Authority, decision: str) -> list[Line]:
    """What deciding would do, for the tickets of `shown` that `who` can see. `shown` maps ids to resume tokens."""
    if decision not in ("approve", "reject"):
        raise Invalid("Tickets can be approved or rejected together, and nothing else.")
    if not 0 < len(shown) <= MOST:
        raise Invalid(f"Tick from 1 to {MOST} requests.")
    found = who.visible_tickets().select_related("run", "decided_by__user", "claimed_by__user")
    tickets = found.prefetch_related("signatures__member__user").in_bulk(shown)
    return [
        Line(tickets[pk], shown[pk], _problem(tickets[pk], shown[pk], who, decision)) for pk in shown if pk in tickets
    ]


def decide(shown: Mapping[UUID, str], who: Authority, decision: str, comment: str = "") -> list[Line]:
    comment = signing.checked_comment(comment, required=decision == "reject")
    lines = []
    for line in preview(shown, who, decision):
        problem = line.problem
        try:
            if not problem:
                token = line.resume_token
                deciding.decide(line.ticket.pk, by=who.member, decision=decision, resume_token=token, comment=comment)
        except SignoffError as error:
            problem = error.message
        lines.append(Line(line.ticket, line.resume_token, problem))
    return lines


def _problem(ticket: Ticket, resume_token: str, who: Authority, decision: str) -> str:
    objection = (
        eligibility.objection(ticket, who)
        or locking.closed(ticket)
        or locking.changed(ticket, resume_token)
        or eligibility.claimed_by_another(ticket, who.member)
        or (eligibility.already_signed(list(ticket.signatures.all()), who) if decision == "approve" else None)
    )
    if objection:
        return objection.message
    if ticket.is_question:
        return "This is a question. Open it to answer."
    if decision == "approve" and (ticket.is_flagged or ticket.is_referred):
        return f"This is {'flagged' if ticket.is_flagged else 'escalated'}. Open it to decide."
    return ""
