"""What the reader has just decided, shown above whatever comes next."""

from contextlib import suppress
from typing import Any

from console import listing
from console.pages.access import Request
from runner.errors import Missing
from runner.models import Ticket
from runner.models.ticket import TicketStatus
from runner.tickets import showing


def of_last_decision(request: Request) -> dict[str, Any] | None:
    with suppress(Missing):
        if ticket_id := request.GET.get("after"):
            return of(listing.one(request.authority.visible_tickets(), ticket_id, "ticket"))
    return None


def of(ticket: Ticket) -> dict[str, Any]:
    return {"ticket": ticket, "progress": showing.progress(ticket) if ticket.status == TicketStatus.APPROVED else None}
