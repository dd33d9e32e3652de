"""My requests, and a request's page. Both bring themselves up to date."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import UUID

from django import forms
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from pydantic import ValidationError

from console import batches, durations, listing, plugins, problems, start
from console.attachments import files
from console.attachments.contents import CheckedFile
from console.plugins import RunLine
from console.requesting import states
from console.signin.access import Request, page
from runner import messages, money, people, registry, search, traces
from runner.errors import Conflict, Forbidden, Invalid, TooLarge
from runner.masking import history
from runner.models import Member, Run
from runner.models.fields import storable
from runner.models.run import MAY_GO_ON, UNFINISHED, Status
from runner.runs import again, cancelling, starting
from runner.store import transitions
from runner.workflows.approval import action
from runner.workflows.approval import state as approval

REQUESTS_A_PAGE = 50
MOST_NAMES = 5_000  # of the latest requests, in a search for a customer, which no index answers
MOST_ITEMS = 20  # of a list in what was asked for a batch, whose parts are listed anyway
VIEWS: dict[str, tuple[str, Callable[[QuerySet[Run]], QuerySet[Run]]]] = {
    "": ("All", lambda runs: runs),
    "answer": ("Needs your answer", lambda runs: states.needing_an_answer(runs.filter(status__in=UNFINISHED))),
    "open": ("Under way", lambda runs: runs.filter(status__in=MAY_GO_ON)),
    "ended": ("Ended", lambda runs: runs.exclude(status__in=MAY_GO_ON)),
}


class ReplyForm(forms.Form):
    text = forms.CharField(
        label="Your message",
        required=False,
        max_length=messages.LONGEST,
        widget=forms.Textarea({"rows": 3, "placeholder": "The requester and the reviewers can read it."}),
    )
    attachments = files.AttachmentsField()
    after = forms.IntegerField(min_value=0, max_value=2**62, widget=forms.HiddenInput)  # the last message on the page

    def clean(self) -> None:
        if not self.errors and not self.cleaned_data["text"]:
            if count := len(self.cleaned_data["attachments"]):
                self.cleaned_data["text"] = "Attached a file." if count == 1 else f"Attached {count} files."
            else:
                self.add_error("text", "Write a message, or choose a file.")


@page("GET")
def index(request: Request) -> HttpResponse:
    mine = Run.objects.filter(tenant_id=request.member.tenant_id, requester=request.member, fork_of=None)
    view, text = request.GET.get("view", ""), request.GET.get("q", "").strip()
    view = view if view in VIEWS else ""
    rows = VIEWS[view][1](mine)
    if text:
        rows = rows.filter(Q(title__icontains=storable(text)) | Q(order=storable(text)) | _of_customer(mine, text))
    elif view != "answer":  # a batch is one request, but a question or a search leads to the part itself
        rows = rows.filter(parent=None, undoes=None)
    found, older = listing.page(rows, request.GET.get("cursor"), REQUESTS_A_PAGE, newest_first=True)
    standing = states.of(found, request.member)
    followed = set(Run.objects.filter(again_of__in=[run.pk for run in found]).values_list("again_of", flat=True))
    context = {
        "rows": [(run, standing[run.pk], run.pk in followed) for run in found],
        "older": older,
        "view": view,
        "views": [(name, label) for name, (label, _) in VIEWS.items()],
        "q": text,
        "questions": VIEWS["answer"][1](mine).count(),
        "ask_url": start.url_of(start.default_graph()),
    }
    return _live(request, "requesting/list.html", "requesting/_rows.html", context)


@files.accepts_files
@page("GET", "POST")
def show(request: Request, run_id: UUID) -> HttpResponse:
    """A POST adds a message."""
    run, member = readable(request, run_id), request.member
    may_write = member.pk == run.requester_id or member.is_in_charge or not member.oversees
    form, status = None, 200
    if request.method == "POST":
        if not may_write:
            raise Forbidden("An auditor reads everything and changes nothing.")
        form, status = ReplyForm(request.POST, request.FILES), 422
        try:
            if form.is_valid():
                _reply(run, member, **form.cleaned_data)
                return redirect("request", run.pk)
        except (Invalid, Conflict, TooLarge) as refusal:
            form.add_error(None, refusal.message)
            status = problems.status_of(refusal)
    context = _standing(request, run)
    if form is None and may_write and not run.is_over:
        form = ReplyForm(initial={"after": max((message.pk for message in context["conversation"]), default=0)})
    return _live(request, "requesting/request.html", "requesting/_request.html", context | {"form": form}, status)


def readable(request: Request, run_id: UUID) -> Run:
    runs = messages.readable_requests(request.authority).filter(fork_of=None)
    return listing.one(runs.select_related("tenant", "requester__user"), run_id, "request")


def may_withdraw(run: Run, member: Member) -> bool:
    return _is_own(run, member) and not run.is_over and not cancelling.has_sent_gated_effect(run)


def _of_customer(runs: QuerySet[Run], name: str) -> Q:
    words = search.words(name)
    if not words or any(character.isdigit() for character in name):
        return Q(pk__in=[])
    latest = runs.order_by("-pk")[:MOST_NAMES]
    known = ((pk, search.fold(customer)) for app in plugins.installed() for pk, customer in app.customers(latest))
    return Q(pk__in=[pk for pk, customer in known if all(word in customer for word in words)])


def _is_own(run: Run, member: Member) -> bool:
    return run.requester_id == member.pk and starting.role_to_start(run.graph) in member.role_names


def _reply(run: Run, author: Member, *, text: str, attachments: list[CheckedFile], after: int) -> None:
    """The message and its files are stored together, and once, however often the form is sent."""
    with transitions.locked(run.pk):
        if not any(sent.text == text for sent in run.messages.filter(author=author, pk__gt=after)):
            messages.send(run.pk, text, by=author, is_question=False)
        files.attach(run, attachments, by=author)


def _standing(request: Request, run: Run) -> dict[str, Any]:
    member, later = request.member, again.successor(run)
    relatives = [*again.predecessors(run), *filter(None, [later])]
    standing = states.of([run, *relatives], member)
    linked = set(messages.readable_requests(request.authority).filter(pk__in=standing).values_list("pk", flat=True))
    may_trace = people.visible_runs(member).filter(pk=run.pk).exists()
    return {
        **_family(request, run),
        "parts_ask": standing[run.pk].word == states.PART_NEEDS_YOUR_ANSWER,
        "may_correct": again.may_correct(run),
        "run": run,
        "state": standing[run.pk],
        "asked": _asked(run),
        "later": later if later and later.pk in linked else None,
        "relatives": [(each, each == later, standing[each.pk]) for each in relatives if each.pk in linked],
        "conversation": messages.of(run),
        "attachments": files.of(run),
        "may_withdraw": may_withdraw(run, member),
        "may_ask_again": again.may_ask(run, member) and not later and not again.why_not_again(run),
        "may_trace": may_trace,
        "lines": _app_lines(run) if may_trace and not run.erased_at else [],
        "asked_again_by": again.askers(run),
        "needs_answer": run.requester_id == member.pk and standing[run.pk].word == states.NEEDS_YOUR_ANSWER,
        "ticket": request.authority.readable_tickets().filter(run=run).order_by("pk").only("pk").last(),
    }


def _family(request: Request, run: Run) -> dict[str, Any]:
    """The request that this one is part of or undoes, the one that undoes it, and a page of its own parts."""
    readable, found = messages.readable_requests(request.authority), dict[str, Any]()
    if run.origin:
        found |= {"parent_name": batches.parent_name(run), "may_read_origin": readable.filter(pk=run.origin).exists()}
    if run.status == Status.CANCELLED and (undoing := readable.filter(undoes=run.pk).first()):
        found["undoing"] = undoing, states.of([undoing], request.member)[undoing.pk]
    if run.child_count:
        progress, parts = batches.of_children(run), readable.filter(parent=run.pk).order_by("created_at", "position")
        if word := request.GET.get("parts"):
            parts = parts.filter(progress.matching(word))
        marked = parts.annotate(was_asked_again=Exists(Run.objects.filter(again_of=OuterRef("pk"))))
        shown = Paginator(marked, REQUESTS_A_PAGE).get_page(request.GET.get("page"))
        standing = states.of(list(shown), request.member)
        found |= {"progress": progress, "page": shown, "parts": [(part, standing[part.pk]) for part in shown]}
    return found


def _app_lines(run: Run) -> list[RunLine]:
    """Such as a refund's customer and reference, masked."""
    lines = [line for app in plugins.installed() for line in app.run_lines(run) if not line.is_for_overseers]
    mask = history.mask_of(run)
    return [replace(line, text=mask.text(line.text)) for line in lines]


def _asked(run: Run) -> dict[str, Any]:
    """The input that the run began with, masked. An amount is shown with its currency."""
    graph = registry.loaded().get((run.graph, run.version)) or registry.latest().get(run.graph)
    if run.erased_at or graph is None:
        return {}
    for app in plugins.installed():
        if in_words := app.request_in_words(run):
            return dict(history.mask_of(run).value(dict(in_words)))
    first = traces.state(run, 0)
    if graph.input is approval.Request and first.keys() >= approval.Asked.model_fields.keys():
        with suppress(ValidationError):  # some of it is masked
            return _asked_by_an_agent(approval.Asked.model_validate(first))
    asked = {name: first[name] for name in graph.input.model_fields if first.get(name) not in (None, "", [], {})}
    for name, value in asked.items() if run.child_count else ():
        if isinstance(value, list) and len(value) > MOST_ITEMS:
            asked[name] = [*value[:MOST_ITEMS], f"And {len(value) - MOST_ITEMS:,} more"]
    if run.amount is not None and run.currency:
        asked["amount"] = money.display(run.amount, run.currency)
        asked.pop("currency", None)
    return asked


def _asked_by_an_agent(asked: approval.Asked) -> dict[str, Any]:
    """What an outside agent asked over HTTP, in words."""
    details = dict(asked.args)
    if paid := approval.money_in(details):
        details["amount"] = money.display(*paid)
        del details["currency"]
    in_words = {
        "Action": action.in_words(asked.action),
        "Details": details,
        "Why": asked.summary,
        "Background": asked.facts,
        "Needs": f"{asked.signers} signature{pluralize(asked.signers)} from {asked.role.replace('_', ' ')}",
        "Time to decide": durations.in_words(timedelta(seconds=asked.expires_in)),
    }
    return {label: value for label, value in in_words.items() if value}


def _live(request: Request, whole: str, part: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    """The page, or for its poll the part that changes. That is sent only when it differs, so a selection stays."""
    query = request.GET.copy()
    seen = query.pop("seen", [])
    html = render_to_string(part, context | {"query": query}, request)
    context |= {"live": html, "version": str(zlib.crc32(ascii(html).encode()))}
    if not request.htmx or request.method == "POST":
        return render(request, whole, context, status=status)
    if context["version"] in seen:
        return HttpResponse(status=204)
    return render(request, "requesting/_live.html", context)
