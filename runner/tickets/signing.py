"""Adding a person's answer to a ticket's history."""

from runner.delegations import Authority
from runner.errors import Invalid
from runner.models import Signature, Ticket
from runner.store import clock
from runner.store.sql import batch, rows
from runner.tickets import eligibility

LONGEST_COMMENT = 5_000


def checked_comment(comment: str, *, required: bool) -> str:
    comment = comment.strip()
    if required and not comment:
        raise Invalid("Give a reason in the comment.", fields={"comment": "Give a reason."})
    if len(comment) > LONGEST_COMMENT:
        raise Invalid(f"The comment has {len(comment):,} characters, and the limit is {LONGEST_COMMENT:,}.")
    return comment


def sign(ticket: Ticket, who: Authority, decision: str, comment: str) -> Signature:
    signature = rows.new(
        Signature,
        ticket=ticket,
        member=who.member,
        principal=eligibility.principal_of(ticket, who),
        persons=who.persons,
        decision=decision,
        roles=sorted(eligibility.signing_roles(ticket, who.roles)),
        args=ticket.args,
        label=ticket.label,
        comment=comment,
        created_at=clock.now(),
    )
    batch.save(signature)
    return signature
