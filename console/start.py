"""Where work starts: each member's first page, and the form that starts a run, made from its graph's input."""

import secrets
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.module_loading import import_string

from console import plugins, problems, schema_forms
from console.signin.access import Request, page
from runner import people, registry, runs
from runner.errors import Conflict, Invalid
from runner.graph.builder import Graph
from runner.graph.encoding import ForForms


class StartForm(forms.Form):
    """The input's own fields come from its schema."""

    key = forms.CharField(required=False, empty_value=None)  # made with the page, so that a double click starts one run


@page("GET")
def home(request: Request) -> HttpResponse:
    if request.authority.roles:
        return redirect("inbox")
    if "operator" in request.member.role_names:
        return redirect("attention")
    return redirect("requests" if "requester" in request.member.role_names else "runs")


@page("GET", "POST")
def form(request: Request) -> HttpResponse:
    people.require_role(request.member, "requester", "start a run")
    graph = registry.get(request.GET.get("graph", default_graph()))
    people.require_role(request.member, graph.started_by, f"start {graph.name}")
    fields = fields_of(graph)
    error: Invalid | Conflict | None = None
    if request.method == "POST":
        try:
            values = schema_forms.read(fields, request.POST)
            key = problems.cleaned(StartForm(request.POST))["key"]
            run = runs.start(graph, values, tenant=request.member.tenant, by=request.member, key=key)
            return redirect("request", run.pk)
        except (Invalid, Conflict) as refusal:
            error = refusal
    context = {
        "graph": graph,
        "kinds": kinds(graph.name),
        "own_page": _own_page(graph.name),
        "fields": fields,
        "key": new_key(),
        "error": error and schema_forms.place(error, fields),
    }
    return render(request, "runs/start.html", context, status=problems.status_of(error) if error else 200)


def new_key() -> str:
    return f"form-{secrets.token_hex(8)}"


def fields_of(graph: Graph[Any]) -> list[schema_forms.Field]:
    return schema_forms.fields_of(graph.input.model_json_schema(by_alias=False, schema_generator=ForForms))


def kinds(shown: str) -> list[tuple[str, str]]:
    """Each listed graph's name and the `shown` one's, and where to ask for it."""
    return [(name, url_of(name)) for name in dict.fromkeys([*registry.for_requesters(), shown])]


def url_of(graph: str) -> str:
    return _own_page(graph) or f"{reverse('start')}?{urlencode({'graph': graph})}"


def url_of_another(graph: str) -> str:
    """Where to ask for some other kind of request: if there is one, a kind whose form needs no JSON."""
    others = [name for name in registry.for_requesters() if name != graph]
    plain = (name for name in others if _own_page(name) or not _needs_json(registry.get(name)))
    return url_of(next(plain, others[0])) if others else ""


def _needs_json(graph: Graph[Any]) -> bool:
    return any(field.widget == "json" for field in fields_of(graph))


def _own_page(graph: str) -> str:
    return next(filter(None, (app.start_url(graph) for app in plugins.installed())), "")


def default_graph() -> str:
    """The name of the graph that a page with a tab for each graph opens on: the first that an app declares."""
    reference = next(reference for app in plugins.installed() for reference in app.graphs)
    return str(import_string(reference.replace(":", ".")).name)
