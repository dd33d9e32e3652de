"""Who may answer a ticket."""

from collections.abc import Sequence

from runner.errors import Conflict, Forbidden, SignoffError
from runner.models import Member, Signature, Ticket
from runner.tickets import terms


def objection(ticket: Ticket, member: Member) -> SignoffError | None:
    """Why this member can give no answer at all on the ticket."""
    if member.pk == ticket.run.requester_id:
        return Forbidden("You asked for this, so someone else must decide it.", code="own_request")
    if member.pk == ticket.run.on_behalf_of_id:
        return Forbidden("This was asked for on your behalf, so someone else must decide it.", code="own_request")
    if not terms.admits(terms.rule_of(ticket), member.signs_for):
        return Forbidden(f"Only someone with the {ticket.role} role can decide this.", code="wrong_role")
    return None


def already_signed(signatures: Sequence[Signature], member: Member) -> SignoffError | None:
    if any(signature.counts and signature.member_id == member.pk for signature in signatures):
        return Conflict("You have already signed this. It needs someone else's signature.", code="already_signed")
    return None
