from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from console.desk import aftermath
from console.desk.selection import ONLY, VIEWS, Selection
from console.pages.access import Request, page
from runner.models import Member, Signature, Ticket
from runner.models.ticket import TicketStatus
from runner.store import clock
from runner.tickets import bulk, eligibility, locking, showing

PAGE_SIZE = 100


@dataclass(frozen=True)
class Row:
    ticket: Ticket
    signatures: list[Signature]  # those that count
    claimant: Member | None
    is_decidable: bool
    progress: showing.Progress | None
    gone: str = ""  # why it no longer belongs in the list that the reader has open


@page("GET")
def show(request: Request) -> HttpResponse:
    context = _results(request)
    if request.htmx and not request.htmx.history_restore_request:
        return render(request, "inbox/_results.html", context)
    tickets = context["selection"].unfiltered(request.authority)
    currencies = tickets.exclude(currency="").order_by("currency").values_list("currency", flat=True).distinct()
    extras = {"views": VIEWS, "onlys": ONLY, "currencies": currencies, "last": aftermath.of_last_decision(request)}
    return render(request, "inbox/page.html", context | extras)


@page("GET")
def rows(request: Request) -> HttpResponse:
    """The list as it is now, for inbox.js to merge in, and what became of the rows that have left it."""
    context = _results(request)
    left = _ids(request.GET.get("shown", "")) - {row.ticket.pk for row in context["rows"]}
    still = set(context["selection"].tickets(request.authority).filter(pk__in=left).values_list("pk", flat=True))
    departed = _whole(request.authority.visible_tickets().filter(pk__in=left))
    context["departed"] = [_row(request, ticket, is_gone=ticket.pk not in still) for ticket in departed]
    return render(request, "inbox/_results.html", context)


def _results(request: Request) -> dict[str, Any]:
    selection = Selection.parse(request.GET, request.authority)
    totals = selection.totals(request.authority)
    count, asked = sum(count for _, count, _ in totals), request.GET.get("page", "")
    pages = max(1, -(-count // PAGE_SIZE))
    number = min(max(int(asked), 1), pages) if asked.isdecimal() and len(asked) < 9 else 1
    first = (number - 1) * PAGE_SIZE
    listed = [
        _row(request, ticket) for ticket in _whole(selection.tickets(request.authority))[first : first + PAGE_SIZE]
    ]
    paging = {"number": number, "pages": pages, "first": first + 1, "last": first + len(listed), "count": count}
    return {"selection": selection, "rows": listed, "totals": totals, "paging": paging}


def _whole(tickets: QuerySet[Ticket]) -> QuerySet[Ticket]:
    joined = tickets.select_related("run__tenant", "spent_by", "decided_by__user", "claimed_by__user")
    return joined.prefetch_related("signatures__member__user").defer("facts", "search_text", "proposed_args")


def _row(request: Request, ticket: Ticket, *, is_gone: bool = False) -> Row:
    signatures = [signature for signature in ticket.signatures.all() if signature.counts]
    objection = (
        locking.closed(ticket)
        or eligibility.objection(ticket, request.authority)
        or eligibility.claimed_by_another(ticket, request.member)
        or eligibility.already_signed(signatures, request.authority)
    )
    return Row(
        ticket=ticket,
        signatures=signatures,
        claimant=ticket.claimant(clock.now()),
        is_decidable=not objection and not ticket.is_question,
        progress=showing.progress(ticket) if ticket.status == TicketStatus.APPROVED else None,
        gone=(objection.message if objection else "This has left the list.") if is_gone else "",
    )


def _ids(text: str) -> set[UUID]:
    with suppress(ValueError):
        return {UUID(part) for part in text.split(",")[: bulk.MOST]}
    return set()
