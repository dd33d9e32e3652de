"""The one way to decide a ticket, for the browser, bulk, the API and Python alike."""

from collections.abc import Mapping
from uuid import UUID

from runner import people
from runner.delegations import Authority
from runner.errors import Invalid
from runner.models import Ticket
from runner.models.ticket import TicketStatus
from runner.tickets import closing, editing, eligibility, locking, questions, recording, signing, terms

REFUSALS = {"reject": TicketStatus.REJECTED, "request_changes": TicketStatus.CHANGES_REQUESTED}


def decide(
    ticket_id: UUID | str,
    *,
    by: people.Person,
    decision: str,
    resume_token: str,
    comment: str = "",
    args: Mapping[str, object] | None = None,
    answer: object = None,
) -> Ticket:
    """Record one person's answer. The last signature, or any refusal, queues the run in the same transaction."""
    with locking.reviewing(ticket_id, by) as (ticket, who):
        if objection := locking.changed(ticket, resume_token) or eligibility.claimed_by_another(ticket, who.member):
            raise objection
        allowed = ["answer"] if ticket.is_question else ["approve", *REFUSALS]
        if decision not in allowed:
            raise Invalid(f"The decision must be {' or '.join(allowed)}, not {decision!r}.")
        if args and decision != "approve":
            raise Invalid("An edited action can only be approved.")
        comment = signing.checked_comment(comment, required=decision in REFUSALS)
        if decision == "approve":
            _approve(ticket, who, comment, args)
        else:
            ticket.answer = questions.checked(ticket, answer) if ticket.is_question else None
            signature = signing.sign(ticket, who, decision, comment)
            closing.close(ticket, REFUSALS.get(decision, TicketStatus.ANSWERED), by=who.member, comment=comment)
            recording.signed(ticket, signature)
        return ticket


def _approve(ticket: Ticket, who: Authority, comment: str, args: Mapping[str, object] | None) -> None:
    edit = editing.edit(ticket, args, who.member) if args else {}
    signatures = terms.signatures_of(ticket.pk) if vars(ticket)["is_signed"] else []  # read with the ticket
    if objection := eligibility.already_signed(signatures, who):
        raise objection
    signatures.append(signing.sign(ticket, who, "approve", comment))
    if terms.is_complete(ticket, signatures):
        signers = [signature.member.name for signature in signatures if signature.counts]
        closing.close(ticket, TicketStatus.APPROVED, by=who.member, comment=comment, signers=signers)
    else:
        people.rely_on(who.member, *who.principals)
        terms.reserve(ticket, signatures)
        ticket.claimed_by = None  # the next signature must be someone else's
        ticket.save(update_fields=["reserved_for", "claimed_by"])
    recording.signed(ticket, signatures[-1], **edit)
