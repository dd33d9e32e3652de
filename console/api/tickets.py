from uuid import UUID

from django.db.models import QuerySet
from ninja import Query, Router

from console import listing
from console.api.auth import Request
from console.api.errors import responses
from console.api.paging import Page, Paging
from console.api.schemas import NewDecision, TicketOut
from runner import people, tickets
from runner.models import Ticket
from runner.models.ticket import TicketStatus

router = Router()


class TicketFilter(Paging):
    status: TicketStatus | None = None
    run: UUID | None = None


@router.get("/tickets", response=responses({200: Page[TicketOut]}))
def list_tickets(request: Request, query: Query[TicketFilter]) -> Page[TicketOut]:
    """Oldest first. Reviewers see the tickets of their roles; operators and admins see all."""
    rows = listing.matching(_whole(people.visible_tickets(request.auth)), status=query.status, run_id=query.run)
    found, cursor = listing.page(rows, query.cursor, query.limit)
    return Page[TicketOut](items=[TicketOut.of(ticket) for ticket in found], next=cursor)


@router.get("/tickets/{ticket_id}", response=responses({200: TicketOut}, 404))
def get_ticket(request: Request, ticket_id: str) -> TicketOut:
    return TicketOut.of(listing.one(_whole(people.visible_tickets(request.auth)), ticket_id, "ticket"))


@router.post("/tickets/{ticket_id}/decision", response=responses({200: TicketOut}, 403, 404, 409, 413))
def decide_ticket(request: Request, ticket_id: str, body: NewDecision) -> TicketOut:
    """A ticket that needs more signatures stays open."""
    ticket = tickets.decide(
        ticket_id,
        by=request.auth,
        decision=body.decision,
        resume_token=body.resume_token,
        comment=body.comment or "",
        args=body.args,
    )
    return TicketOut.of(ticket)


def _whole(rows: QuerySet[Ticket]) -> QuerySet[Ticket]:
    return rows.select_related("decided_by__user").prefetch_related("signatures__member__user")
