from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render

from console import listing, problems
from console.pages.access import Request, page
from runner import people, tickets
from runner.errors import Missing, SignoffError
from runner.models import Ticket
from runner.models.ticket import TicketStatus
from runner.tickets import eligibility, showing


@page("GET")
def show(request: Request, ticket_id: UUID) -> HttpResponse:
    return render(request, "ticket/page.html", _context(request, ticket_id))


@page("GET")
def progress(request: Request, ticket_id: UUID) -> HttpResponse:
    ticket = _find(request, ticket_id)
    if ticket.status != TicketStatus.APPROVED:
        raise Missing("This has not been approved.")
    return render(request, "ticket/_progress.html", {"ticket": ticket, "progress": showing.progress(ticket)})


@page("POST")
def decide(request: Request, ticket_id: UUID) -> HttpResponse:
    form = request.POST
    try:
        tickets.decide(
            ticket_id,
            by=request.member,
            decision=form.get("decision", ""),
            resume_token=form.get("resume_token", ""),
            comment=form.get("comment", ""),
        )
    except SignoffError as error:
        context = _context(request, ticket_id) | {"error": error.message, "typed": form}
        return render(request, "ticket/page.html", context, status=problems.status_of(error))
    return redirect("ticket", ticket_id)


def _find(request: Request, ticket_id: UUID) -> Ticket:
    rows = people.visible_tickets(request.member)
    return listing.one(rows.select_related("call", "spent_by", "run__tenant", "decided_by__user"), ticket_id, "ticket")


def _context(request: Request, ticket_id: UUID) -> dict[str, Any]:
    ticket = _find(request, ticket_id)
    signatures = list(ticket.signatures.select_related("member__user"))
    template, figures = showing.card(ticket)
    objection = eligibility.objection(ticket, request.member) or eligibility.already_signed(signatures, request.member)
    return figures | {
        "ticket": ticket,
        "facts": ticket.facts,
        "card": template,
        "signatures": signatures,
        "signed": sum(signature.counts for signature in signatures),
        "objection": objection,
        "progress": showing.progress(ticket) if ticket.status == TicketStatus.APPROVED else None,
    }
