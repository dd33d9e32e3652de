"""The inbox's rows. Each is read afresh, and drawn again only if something that it shows has changed."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache
from uuid import UUID

from django.db.models import F, QuerySet, prefetch_related_objects
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.safestring import SafeString

from console import durations
from console.reviewing import aftermath
from console.reviewing.selection import Selection
from runner import money
from runner.delegations import Authority
from runner.errors import SignoffError
from runner.models import Signature, Ticket
from runner.models.ticket import Enquiry
from runner.store import clock
from runner.tickets import decisions, eligibility, presentation, terms

LONGEST = 1_000  # of a text, which the row then cuts shorter still
# All that is read of an open ticket.
_OPEN_COLUMNS = (
    *("resume_token", "label", "customer", "order", "summary", "args", "amount", "currency", "schema", "status"),
    *("denial", "enquiry", "is_flagged", "is_unsourced", "expires_at", "decided_at", "decided_by"),
    *("role", "signers", "including", "is_fully_signed", "claimed_by", "claimed_until"),
    *("escalate_to", "escalate_from", "escalated_at", "is_referred"),
    *("run__requester", "run__on_behalf_of", "run__asked_again_by", "run__parent", "run__title"),
)


@dataclass(frozen=True)
class Cells:
    """Everything that a row depends on. Its template is given nothing else, so equal cells are drawn alike."""

    pk: UUID
    resume_token: str
    label: str
    customer: str
    order: str
    amount: str
    currency: str
    line: str
    summary: str
    run_title: str
    status: str
    is_open: bool
    is_question: bool
    is_denied: bool
    is_flagged: bool
    is_unsourced: bool
    is_escalated: bool
    is_decidable: bool
    enquiry: str
    claim: str
    batch: UUID | None
    signers: tuple[str, ...]  # those whose signatures count
    signers_needed: int
    decided_by: str
    progress: presentation.Progress | None
    time_left: SafeString | None
    at: datetime | None  # its deadline, or when it closed
    zone: tzinfo  # in which `at` is written
    view: str
    query: str
    gone: str  # why it no longer belongs in the list that the reader has open


@dataclass(frozen=True)
class Row:
    ticket: Ticket
    cells: Cells

    @property
    def html(self) -> SafeString:
        return _drawn(self.cells)


def read(tickets: QuerySet[Ticket], *, are_open: bool = False) -> list[Ticket]:
    """With what their rows need. One that has closed despite `are_open` only costs more queries."""
    tickets = tickets.annotate(line=F("evidence__line"))
    if not are_open:
        joined = tickets.select_related("run__tenant", "spent_by", "decided_by__user", "claimed_by__user")
        return list(joined.defer("facts", "search_text", "proposed_args"))
    found: list[Ticket] = list(tickets.select_related("run").only(*_OPEN_COLUMNS))
    prefetch_related_objects([ticket for ticket in found if ticket.claimed_by_id], "claimed_by__user")
    return found


def of(tickets: Sequence[Ticket], who: Authority, selection: Selection, gone: Container[UUID] = ()) -> list[Row]:
    progress, now, zone = aftermath.progress_of(tickets), clock.now(), timezone.get_current_timezone()
    given: dict[UUID, list[Signature]] = defaultdict(list)
    for signature in Signature.objects.filter(ticket__in=[each.pk for each in tickets]).select_related("member__user"):
        given[signature.ticket_id].append(signature)

    def cells(ticket: Ticket) -> Cells:
        signatures, claimant = terms.counted(ticket, given[ticket.pk]), ticket.claimant(now)
        objection = (
            decisions.why_closed(ticket)
            or eligibility.objection(ticket, who)
            or eligibility.claimed_by_another(ticket, who.member)
            or (eligibility.already_signed(ticket, signatures, who) if signatures else None)
        )
        return Cells(
            pk=ticket.pk,
            resume_token=ticket.resume_token,
            label=ticket.label,
            customer=ticket.customer,
            order=ticket.order,
            amount="" if ticket.amount is None else str(ticket.args["amount"]),
            currency=ticket.currency,
            line=(vars(ticket)["line"] or "")[:LONGEST],
            summary=ticket.summary[:LONGEST],
            run_title="" if _repeats_the_row(ticket) else ticket.run.title[:LONGEST],
            status=aftermath.status_of(ticket),
            is_open=ticket.is_open,
            is_question=ticket.is_question,
            is_denied=bool(ticket.denial),
            is_flagged=ticket.is_flagged,
            is_unsourced=ticket.is_unsourced,
            is_escalated=bool(ticket.escalated_at),
            is_decidable=not objection and not ticket.is_question and ticket.pk not in gone,
            enquiry=ticket.enquiry,
            claim="" if claimant is None else "Yours" if claimant == who.member else f"With {claimant}",
            batch=None if selection.parent else ticket.run.parent,
            signers=tuple(signature.member.name for signature in signatures),
            signers_needed=terms.needed(ticket, signatures),
            decided_by=str(ticket.decided_by or ""),
            progress=progress.get(ticket.pk),
            time_left=durations.time_left(ticket.expires_at) if ticket.is_open else None,
            at=ticket.expires_at if ticket.is_open else ticket.decided_at,
            zone=zone,
            view=selection.view,
            query=selection.query,
            gone=_why_gone(ticket, objection) if ticket.pk in gone else "",
        )

    return [Row(ticket, cells(ticket)) for ticket in tickets]


def _why_gone(ticket: Ticket, objection: SignoffError | None) -> str:
    if aftermath.status_of(ticket) == aftermath.WITHDRAWN:
        return "The requester has withdrawn this."
    if objection:
        return objection.message
    if ticket.enquiry == Enquiry.ASKED:
        return "It waits for the requester's answer."
    if ticket.reserved_for:
        return f"It now waits for a {eligibility.spoken(ticket.reserved_for)}."
    return "This has left the list."


@lru_cache(maxsize=2_000)
def _drawn(cells: Cells) -> SafeString:
    return render_to_string("inbox/_row.html", {"row": cells})


def _repeats_the_row(ticket: Ticket) -> bool:
    """Whether the run's title says only what the row's own cells do."""
    amount = "" if ticket.amount is None else money.display(ticket.amount, ticket.currency)
    return ticket.run.title in (ticket.label, f"{amount} on order {ticket.order}")
