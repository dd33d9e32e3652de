"""Deciding ticked rows together: confirm, decide, and see a result for each."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from console.reviewing import aftermath
from console.reviewing.selection import Selection
from console.signin.access import Request, page
from runner.errors import Invalid, Missing
from runner.models import Ticket
from runner.tickets import bulk

KEPT_BATCHES = 5


@page("POST")
def confirm(request: Request, error: str = "") -> HttpResponse:
    """Changes nothing. It is a POST because a hundred rows do not fit in an address."""
    selection, decision = Selection.parse(request.GET, request.authority), request.POST.get("decision", "")
    if not (shown := _shown(request)):
        messages.warning(request, "Tick the requests that you want to decide together.")
        return redirect(f"{reverse('inbox')}?{selection.query}")
    lines = bulk.preview(shown, request.authority, decision)
    included = [line for line in lines if not line.problem]
    context = {
        "selection": selection,
        "decision": decision,
        "included": included,
        "left_out": [line for line in lines if line.problem],
        "totals": _totals(line.ticket for line in included),
        "error": error,
    }
    return render(request, "inbox/confirm.html", context, status=422 if error else 200)


@page("POST")
def decide(request: Request) -> HttpResponse:
    decision, comment = request.POST.get("decision", ""), request.POST.get("comment", "")
    try:
        lines = bulk.decide(_shown(request), request.authority, decision, comment)
    except Invalid as error:
        return confirm(request, error=error.message)
    batch, earlier = secrets.token_hex(4), list(request.session.get("batches", {}).items())
    kept = {"decision": decision, "problems": {str(line.ticket.pk): line.problem for line in lines}}
    request.session["batches"] = dict([*earlier, (batch, kept)][-KEPT_BATCHES:])
    return redirect(f"{reverse('bulk_results', args=[batch])}?{Selection.parse(request.GET, request.authority).query}")


@page("GET")
def results(request: Request, batch: str) -> HttpResponse:
    if not (kept := request.session.get("batches", {}).get(batch)):
        raise Missing("These results are no longer kept. The inbox's Decided tab has each request.")
    found = request.authority.visible_tickets().select_related("run__tenant", "spent_by").defer("facts")
    tickets = found.in_bulk(kept["problems"])
    progress = aftermath.progress_of(tickets.values())
    lines = [
        {"ticket": tickets[UUID(pk)], "progress": progress.get(UUID(pk)), "problem": problem}
        for pk, problem in kept["problems"].items()
        if UUID(pk) in tickets
    ]
    decided = [line["ticket"] for line in lines if not line["problem"]]
    context = {
        "selection": Selection.parse(request.GET, request.authority),
        "decision": kept["decision"],
        "lines": sorted(lines, key=lambda line: not line["problem"]),
        "count": len(decided),
        "totals": _totals(decided),
        "is_live": any(line["progress"] and line["progress"].may_change for line in lines),
    }
    return render(request, "inbox/_outcomes.html" if request.htmx else "inbox/outcomes.html", context)


def _shown(request: Request) -> dict[UUID, str]:
    try:
        return {UUID(pk): token for pk, token in (row.split(":") for row in request.POST.getlist("row"))}
    except ValueError:
        raise Invalid("The ticked rows could not be read. Reload the inbox.") from None


def _totals(tickets: Iterable[Ticket]) -> list[tuple[str, Decimal]]:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for ticket in tickets:
        if ticket.amount is not None:
            totals[ticket.currency] += ticket.amount
    return sorted(totals.items())
