"""Who may answer a ticket, and why not."""

from collections.abc import Sequence

from django.db.models import Exists, OuterRef, Q

from runner.delegations import Authority
from runner.errors import Conflict, Forbidden, SignoffError
from runner.models import Member, Signature, Ticket
from runner.store import clock
from runner.tickets import terms


def objection(ticket: Ticket, who: Authority) -> SignoffError | None:
    """Why this person can give no answer at all on the ticket."""
    run, member = ticket.run, who.member
    if member.pk == run.requester_id:
        return Forbidden("You asked for this, so someone else must decide it.", code="own_request")
    if member.pk == run.on_behalf_of_id:
        return Forbidden("This was asked for on your behalf, so someone else must decide it.", code="own_request")
    for principal in who.principals:
        if principal.pk in (run.requester_id, run.on_behalf_of_id):
            message = f"This is {principal}'s request, and you stand in for them, so someone else must decide it."
            return Forbidden(message, code="own_request")
    is_referee = ticket.is_referred and ticket.escalate_to in who.roles
    if not (is_referee or terms.admits(terms.rule_of(ticket), signing_roles(ticket, who.roles))):
        return Forbidden(f"Only someone with the {spoken(ticket.role)} role can decide this.", code="wrong_role")
    return None


def signing_roles(ticket: Ticket, roles: frozenset[str]) -> frozenset[str]:
    """Once a ticket is escalated, the role that it went to may sign in place of the role that it came from."""
    return roles | {ticket.escalate_from} if ticket.escalated_at and ticket.escalate_to in roles else roles


def principal_of(ticket: Ticket, who: Authority) -> Member | None:
    """In whose place a signature is given: the principal who lends a role that the ticket needs, if any does."""
    for role in (ticket.escalate_to if ticket.escalated_at else "", ticket.including, ticket.role):  # rarest first
        for principal in who.principals:
            if role in principal.signs_for - who.member.signs_for:
                return principal
    return None


def already_signed(signatures: Sequence[Signature], who: Authority) -> SignoffError | None:
    for signature in signatures:
        if signature.counts and signature.member_id == who.member.pk:
            return Conflict("You have already signed this. It needs someone else's signature.", code="already_signed")
        if signature.counts and not set(signature.persons).isdisjoint(who.persons):
            message = f"{signature.member} has signed this, and a delegate and their principal count as one signer."
            return Conflict(message, code="already_signed")
    return None


def claimed_by_another(ticket: Ticket, member: Member) -> SignoffError | None:
    if (claimant := ticket.claimant(clock.now())) and claimant.pk != member.pk:
        return Conflict(f"{claimant} has claimed this. Take it over if you need to decide it.", code="claimed")
    return None


def awaits(who: Authority, *, despite_claims: bool = False) -> Q:
    """The open tickets that this person's answer would move on: the checks above, as a filter."""
    signed = Signature.objects.filter(ticket=OuterRef("pk"), decision="approve", void="")
    by_them = signed.filter(Q(member_id__in=who.persons) | Q(principal_id__in=who.persons))
    theirs = Q(run__requester_id__in=who.persons) | Q(run__on_behalf_of_id__in=who.persons)
    unclaimed = Q(claimed_by=None) | Q(claimed_by=who.member) | Q(claimed_until__lte=clock.now())
    return (
        who.covers()
        & Q(reserved_for__in=["", *who.roles])
        & (Q() if despite_claims else unclaimed)
        & ~theirs
        & ~Q(Exists(by_them))
    )


def spoken(name: str) -> str:
    return name.replace("_", " ")
