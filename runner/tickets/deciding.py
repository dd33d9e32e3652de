"""The one way to decide a ticket, for the browser, the API and Python alike."""

from collections.abc import Mapping
from uuid import UUID

from django.core.exceptions import ValidationError

from runner import people
from runner.errors import Conflict, Invalid, Missing
from runner.models import Member, Run, Signature, Ticket
from runner.models.ticket import TicketStatus
from runner.store import clock, moves
from runner.tickets import closing, editing, eligibility, terms

REFUSALS = {"reject": TicketStatus.REJECTED, "request_changes": TicketStatus.CHANGES_REQUESTED}
LONGEST_COMMENT = 5_000


def decide(
    ticket_id: UUID | str,
    *,
    by: people.Person,
    decision: str,
    resume_token: str,
    comment: str = "",
    args: Mapping[str, object] | None = None,
) -> Ticket:
    """Record one person's answer. The last signature, or any refusal, queues the run in the same transaction."""
    with moves.locked(_run_of(ticket_id)) as run:
        member = people.find_member(run.tenant_id, by)
        if member is None:
            raise Missing("There is no such ticket.")
        ticket = Ticket.objects.select_related("call").get(pk=ticket_id)
        ticket.run = run
        if objection := eligibility.objection(ticket, member):
            raise objection
        require_open(ticket, resume_token)
        comment = _checked(decision, comment.strip(), args)
        if decision in REFUSALS:
            _sign(ticket, member, decision, comment)
            closing.close(run, ticket, REFUSALS[decision], by=member, comment=comment)
        else:
            _approve(run, ticket, member, comment, args)
        return ticket


def require_open(ticket: Ticket, resume_token: str) -> None:
    if ticket.decided_by:
        said = ticket.get_status_display().lower().replace("changes requested", "sent back")
        raise Conflict(f"This was already {said} by {ticket.decided_by.name}.", code="already_decided")
    if ticket.status == TicketStatus.CANCELLED:
        raise Conflict("This request was cancelled.", code="already_decided")
    # The deadline counts even if the sweeper has not yet closed the ticket.
    if not ticket.is_open or clock.now() >= ticket.expires_at:
        raise Conflict("The time to decide this has run out.", code="expired")
    if resume_token != ticket.resume_token:
        raise Conflict("This has changed since you saw it. Look at it again before deciding.", code="stale_token")


def _run_of(ticket_id: UUID | str) -> UUID:
    try:
        return Ticket.objects.values_list("run_id", flat=True).get(pk=ticket_id)
    except (Ticket.DoesNotExist, ValidationError):
        raise Missing("There is no such ticket.") from None


def _checked(decision: str, comment: str, args: Mapping[str, object] | None) -> str:
    if decision != "approve" and decision not in REFUSALS:
        raise Invalid(f"The decision must be approve, reject or request_changes, not {decision!r}.")
    if decision in REFUSALS and not comment:
        raise Invalid("Give a reason in the comment.", fields={"comment": "Give a reason."})
    if decision in REFUSALS and args:
        raise Invalid("An edited action can only be approved.")
    if len(comment) > LONGEST_COMMENT:
        raise Invalid(f"The comment has {len(comment):,} characters, and the limit is {LONGEST_COMMENT:,}.")
    return comment


def _approve(run: Run, ticket: Ticket, member: Member, comment: str, args: Mapping[str, object] | None) -> None:
    if args:
        editing.edit(run, ticket, args, member)
    signatures = list(ticket.signatures.all())
    if objection := eligibility.already_signed(signatures, member):
        raise objection
    signatures.append(_sign(ticket, member, "approve", comment))
    if terms.is_met(terms.rule_of(ticket), signatures):
        closing.close(run, ticket, TicketStatus.APPROVED, by=member, comment=comment)


def _sign(ticket: Ticket, member: Member, decision: str, comment: str) -> Signature:
    return Signature.objects.create(
        ticket=ticket,
        member=member,
        decision=decision,
        roles=sorted(member.signs_for),
        args=ticket.args,
        comment=comment,
        created_at=clock.now(),
    )
