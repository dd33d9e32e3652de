"""The Switches page, and the page of one switch."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from console import picture, problems
from console.pages.start import FIRST_CHOICE
from console.signin.access import Request, page
from runner import people, registry, switches
from runner.errors import Invalid
from runner.graph import targets
from runner.graph.routes import label
from runner.graph.tools import loaded_tools
from runner.models import Switch
from runner.store.restores import HOLD


@page("GET")
def index(request: Request) -> HttpResponse:
    people.require_oversight(request.member, "see the switches")
    graph, known = registry.get(request.GET.get("graph", FIRST_CHOICE)), set(switches.known_targets())
    off = list(Switch.objects.filter(tenant_id=request.member.tenant_id).order_by("set_at"))
    are_off = frozenset(switch.target for switch in off)
    tools = sorted({(tool.kind, tool.name, targets.tool(tool.name)) for tool in loaded_tools()})
    context = {
        "graph": graph,
        "graph_target": targets.graph(graph.name),
        "graphs": list(registry.latest()),
        "off": off,
        "are_off": are_off,
        "tools": tools,
        "picture": picture.draw(graph, off=are_off, link=lambda target: _path(target) if target in known else None),
    }
    return render(request, "operating/switches.html", context)


@page("GET", "POST")
def show(request: Request, target: str) -> HttpResponse:
    me, error = request.member, None
    people.require_oversight(me, "see the switches")
    if request.method == "POST":
        try:
            reason = request.POST.get("reason", "")
            if request.POST.get("position") == "on":
                count = switches.turn_on(me.tenant, target, by=me, reason=reason)
                messages.success(request, f"It is on again. Runs being released: {count:,}.")
            else:
                switches.turn_off(me.tenant, target, by=me, reason=reason)
            return redirect(_path(target))
        except Invalid as refusal:
            error = refusal
    context = {"impact": switches.impact(me.tenant_id, target), "name": _in_words(target), "error": error}
    context |= {"fallback": _fallback(target), "follows_restore": target == HOLD}
    template = "operating/_impact.html" if request.htmx else "operating/switch.html"
    return render(request, template, context, status=problems.status_of(error) if error else 200)


def _path(target: str) -> str:
    return reverse("switch", args=[target])


def _in_words(target: str) -> str:
    if target == HOLD:
        return "every effect"
    kind, _, name = target.partition(":")
    graph, _, part = name.partition(".")
    return f"the {kind} {part.replace(':', ' → ')} of {graph}" if kind in ("node", "route") else f"the {kind} {name}"


def _fallback(target: str) -> str:
    for graph in registry.latest().values():
        for route, fallback in graph.routes.fallbacks.items():
            if targets.route(graph.name, *route) == target:
                return label(fallback)
    return ""
