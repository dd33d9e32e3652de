"""A ticket's entries in the audit log. The caller holds the run's lock, and takes no other lock afterwards."""

from runner import audit
from runner.graph.encoding import Json
from runner.masking import history
from runner.models import Signature, Ticket


def signed(ticket: Ticket, signature: Signature, **detail: Json) -> None:
    """One entry for each answer. Only the one that closes the ticket is named after its outcome."""
    verb = "escalated" if signature.decision == "escalate" else "signed" if ticket.is_open else ticket.status
    detail |= {
        "signer_roles": signature.roles,
        "principal": signature.principal and signature.principal.name,
        "comment": signature.comment,
        "answer": ticket.answer,
    }
    _record(ticket, verb, signature.member.name, detail)


def expired(ticket: Ticket) -> None:
    _record(ticket, "expired", "time limit", {})


def amount_of(ticket: Ticket) -> str | None:
    return None if ticket.amount is None else str(ticket.args["amount"])


def _record(ticket: Ticket, verb: str, by: str, detail: dict[str, Json]) -> None:
    terms = {
        "ticket": str(ticket.pk),
        "tool": ticket.tool,
        "digest": ticket.digest,
        "amount": amount_of(ticket),
        "currency": ticket.currency,
        "order": ticket.order,
        "role": ticket.role,
        "signers": ticket.signers,
        "including": ticket.including,
        "escalated_to": ticket.escalate_to if ticket.escalated_at else None,
        "rule_version": ticket.rule_version,
    }
    given = {name: value for name, value in (terms | detail).items() if value is not None and value != ""}
    if free := {name: given[name] for name in ("comment", "answer") if name in given}:
        given |= history.mask_of(ticket.run).value(free)
    if given.get("order") and history.call_marks(ticket.call)[0].field("order"):
        del given["order"]
    audit.record(ticket.tenant_id, f"ticket.{verb}", by=by, run=ticket.run, **given)
