"""Answering a ticket from its page."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from console import problems
from console.pages import schema_forms
from console.reviewing import ticket as ticket_page
from console.reviewing.selection import Selection
from console.signin.access import Request, page
from runner import tickets
from runner.errors import Invalid, SignoffError
from runner.models import Ticket


@page("POST")
def decide(request: Request, ticket_id: UUID) -> HttpResponse:
    ticket = ticket_page.find(request, ticket_id)
    fields = ticket_page.fields_for(ticket)
    try:
        _answer(request, ticket, fields)
    except SignoffError as error:
        return _again(request, ticket_id, fields, error)
    selection, who = Selection.parse(request.GET, request.authority), request.authority
    rest = selection.tickets(who).exclude(pk=ticket.pk)
    following = selection.neighbour(who, ticket) or rest.only("pk").first()
    path = reverse("ticket", args=[following.pk]) if following else reverse("inbox")
    return redirect(f"{path}?{selection.query}&after={ticket.pk}")


@page("POST")
def claim(request: Request, ticket_id: UUID) -> HttpResponse:
    ticket, verb = ticket_page.find(request, ticket_id), request.POST.get("verb")
    try:
        if verb == "release":
            tickets.release(ticket_id, by=request.member)
        else:
            tickets.claim(ticket_id, by=request.member, take_over=verb == "take_over")
    except SignoffError as error:
        return _again(request, ticket_id, ticket_page.fields_for(ticket), error)
    return redirect(f"{reverse('ticket', args=[ticket_id])}?{Selection.parse(request.GET, request.authority).query}")


def _answer(request: Request, ticket: Ticket, fields: list[schema_forms.Field]) -> None:
    form, me = request.POST, request.member
    decision, token, comment = (form.get(name, "") for name in ("decision", "resume_token", "comment"))
    if decision == "escalate":
        tickets.escalate(ticket.pk, by=me, resume_token=token, comment=comment)
    elif decision == "edit":
        edits = schema_forms.read(fields, form)
        if not edits:  # a blank must never mean "all of it"
            raise Invalid("Fill in the change.", fields={field.name: "Fill this in." for field in fields})
        tickets.decide(ticket.pk, by=me, decision="approve", resume_token=token, comment=comment, args=edits)
    else:
        answer = schema_forms.read(fields, form) if ticket.is_question else None
        tickets.decide(ticket.pk, by=me, decision=decision, resume_token=token, comment=comment, answer=answer)


def _again(request: Request, ticket_id: UUID, fields: list[schema_forms.Field], error: SignoffError) -> HttpResponse:
    """The ticket as it is now, with the refusal and with what was typed."""
    context = ticket_page.context(request, ticket_page.find(request, ticket_id), fields)
    context |= {"error": schema_forms.place(error, fields), "typed": request.POST}
    no_more = request.POST.get("decision") == "escalate" and not context["may_escalate"]
    context["is_form_gone"] = no_more or context["objection"] or context["claimant"] not in (None, request.member)
    return render(request, "ticket/page.html", context, status=problems.status_of(error))
