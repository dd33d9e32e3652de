"""Showing a ticket."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.utils.html import escape

from console import listing
from console.pages import schema_forms
from console.reviewing import aftermath
from console.reviewing.selection import Selection
from console.signin.access import Request, page
from runner.errors import Invalid
from runner.models import Signature, Ticket
from runner.store import clock
from runner.tickets import eligibility, locking, showing

LONGEST_LINE = 80
MOST_ROWS = 20


@page("GET")
def show(request: Request, ticket_id: UUID) -> HttpResponse:
    ticket = find(request, ticket_id)
    return render(request, "ticket/page.html", context(request, ticket, fields_for(ticket)))


@page("GET")
def news(request: Request, ticket_id: UUID) -> HttpResponse:
    """Whether the ticket has changed under its reader, whose typing must be left alone."""
    ticket = find(request, ticket_id)
    if request.GET.get("seen") == _version(ticket):
        return HttpResponse(status=204)
    closed = locking.closed(ticket)
    return render(request, "ticket/_news.html", {"ticket": ticket, "news": closed and closed.message})


@page("GET")
def progress(request: Request, ticket_id: UUID) -> HttpResponse:
    now = aftermath.of(find(request, ticket_id))
    if not now["progress"] or request.GET.get("seen") == str(now["progress"].version):
        return HttpResponse(status=204)
    return render(request, "ticket/_last.html" if "brief" in request.GET else "ticket/_progress.html", now)


@page("GET")
def label(request: Request, ticket_id: UUID) -> HttpResponse:
    """The words for the button that approves an edit, as it is typed."""
    ticket, words = find(request, ticket_id), ""
    with suppress(Invalid):
        words = (
            ""
            if ticket.is_question
            else showing.label_if_edited(ticket, schema_forms.read(fields_for(ticket), request.GET))
        )
    return HttpResponse(escape(words or "Approve as edited"))


def find(request: Request, ticket_id: UUID) -> Ticket:
    rows = request.authority.visible_tickets().select_related("call", "spent_by", "run__tenant", "decided_by__user")
    return listing.one(rows, ticket_id, "ticket")


def fields_for(ticket: Ticket) -> list[schema_forms.Field]:
    """Of a question's answer, or of the arguments that may be edited."""
    if ticket.is_question:
        return schema_forms.fields_of(ticket.schema, most_rows=MOST_ROWS)
    schema = showing.editable_schema(ticket)
    untyped = {name: _schema_like(ticket.args[name]) for name in ticket.editable if name not in schema["properties"]}
    schema["properties"] |= {name: part for name, part in untyped.items() if part}
    if untyped:  # a hosted agent's arguments, of which a reviewer fills in only those to change
        schema["required"] = []
    fields = schema_forms.fields_of(schema, deepest=0)  # an edit replaces an argument whole
    for field in fields:
        now = ", ".join(map(str, value)) if isinstance(value := ticket.args[field.name], list) else value
        field.hint = f"Now {now} {ticket.currency if field.name == 'amount' else ''}".strip().removesuffix(".") + "."
    return fields


def context(request: Request, ticket: Ticket, fields: list[schema_forms.Field]) -> dict[str, Any]:
    who, selection = request.authority, Selection.parse(request.GET, request.authority)
    signatures = list(ticket.signatures.select_related("member__user", "principal__user"))
    template, figures = showing.card(ticket)
    objection = (
        locking.closed(ticket) or eligibility.objection(ticket, who) or eligibility.already_signed(signatures, who)
    )
    siblings = who.visible_tickets().filter(run_id=ticket.run_id, tool=ticket.tool)
    if is_interrupt := ticket.tool == "interrupt":  # the one tool of all that a hosted graph asks, related or not
        siblings = siblings.filter(label=ticket.label)
    return {
        **figures,
        **aftermath.of(ticket),
        "facts": ticket.facts,
        "card": _existing(template),
        "is_interrupt": is_interrupt,
        "fields": fields,
        "version": _version(ticket),
        "signatures": signatures,
        "signed": sum(signature.counts for signature in signatures),
        "objection": objection,
        "claimant": ticket.claimant(clock.now()),
        "principal": eligibility.principal_of(ticket, who),
        "still_needs": "" if ticket.reserved_for in who.roles else ticket.reserved_for,
        "may_escalate": ticket.escalate_to and not ticket.is_referred and ticket.escalate_to not in who.roles,
        "newer": siblings.filter(created_at__gt=ticket.decided_at).order_by("created_at").first()
        if ticket.decided_at
        else None,
        "earlier_escalations": Signature.objects.filter(
            decision="escalate", ticket__in=siblings.filter(created_at__lt=ticket.created_at, scope=ticket.scope)
        ),
        "selection": selection,
        "previous": selection.neighbour(who, ticket, before=True),
        "next": selection.neighbour(who, ticket),
        "last": aftermath.of_last_decision(request),
    }


def _schema_like(value: object) -> dict[str, Any] | None:
    """None for what could only be typed as JSON."""
    if isinstance(value, str):
        is_long = len(value) > LONGEST_LINE or "\n" in value
        return {"type": "string", "maxLength": schema_forms.LONG_TEXT + is_long}
    if isinstance(value, list):
        return {"type": "array", "items": {"type": "string"}} if all(type(item) is str for item in value) else None
    kind = {bool: "boolean", int: "integer", float: "number"}.get(type(value))
    return {"type": kind} if kind else None


def _version(ticket: Ticket) -> str:
    return f"{ticket.status}-{ticket.resume_token[:8]}-{ticket.signatures.count()}-{ticket.claimed_by_id}"


def _existing(template: str) -> str:
    """A tool's missing template must not keep anyone from deciding."""
    with suppress(TemplateDoesNotExist):
        return template if template and get_template(template) else ""
    return ""
