"""What people approved and what became of it. A run's title is from its input, so it says only what was asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import F, Q

from console.reviewing import aftermath
from runner.masking import history
from runner.models import Run, Ticket
from runner.models.ticket import TicketStatus


@dataclass(frozen=True)
class Approved:
    label: str
    asked: str  # if a reviewer changed it
    status: str
    word: str
    detail: str


def edits(runs: Sequence[Run]) -> dict[UUID, str]:
    """The last action that a reviewer changed in each run, as changed and masked, in a fixed number of queries."""
    standing = Ticket.objects.filter(run__in=runs, status__in=[TicketStatus.OPEN, TicketStatus.APPROVED])
    labels = dict(standing.exclude(args=F("proposed_args")).order_by("pk").values_list("run_id", "label"))
    masks = history.masks_of([run for run in runs if run.pk in labels]) if labels else {}
    return {run_id: masks[run_id].text(label) for run_id, label in labels.items()}


def approved(run: Run, tickets: Sequence[Ticket]) -> list[Approved]:
    """Masked."""
    if not (progress := aftermath.progress_of(tickets)):
        return []
    mask = history.mask_of(run)
    asked = _first_labels(run, [ticket for ticket in tickets if ticket.args != ticket.proposed_args])
    return [
        Approved(mask.text(each.label), mask.text(asked.get(each.pk, "")), now.status, now.word, mask.text(now.detail))
        for each in tickets
        if (now := progress.get(each.pk))
    ]


def _first_labels(run: Run, tickets: Sequence[Ticket]) -> dict[UUID, str]:
    """As they read when they opened, which only the trace keeps."""
    if not tickets:
        return {}
    named = Q(*(Q(detail__contains=str(ticket.pk)) for ticket in tickets), _connector=Q.OR)
    openings = run.trace.filter(named, kind="interrupt", name="approval_required").values_list("detail", flat=True)
    return {UUID(detail["ticket"]): detail["action"] for detail in openings}
