"""The Schedules page, the page of one schedule, and the form that makes or changes one."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console import problems, schema_forms, start
from console.operating import recurrence
from console.signin.access import Request, page
from runner import people, registry, schedules
from runner.errors import Conflict, Invalid, TooLarge
from runner.graph import encoding
from runner.graph.builder import Graph
from runner.models import Run, Schedule
from runner.schedules import firing, inputs

TIMES_SHOWN = 5
HIDDEN = "It is hidden. Leave this blank to keep it."


class ScheduleForm(recurrence.RecurrenceForm):
    """The input's own fields come from its schema."""

    name = forms.CharField(required=False)
    seen = forms.IntegerField(required=False)
    paused = forms.BooleanField(required=False)


class ActionForm(forms.Form):
    verb = forms.ChoiceField(choices=[(verb, verb) for verb in ("pause", "resume", "run", "dismiss", "delete")])
    seen = forms.IntegerField(required=False)  # the revision that the page showed
    after = forms.CharField(required=False)  # and the last run


@page("GET")
def index(request: Request) -> HttpResponse:
    rows = [_summary(each) for each in schedules.of(request.member).select_related("last_run")]
    return render(request, "operating/schedules.html", {"rows": rows})


@page("GET")
def show(request: Request, name: str) -> HttpResponse:
    schedule = schedules.find(name, by=request.member)
    cron, last = firing.cron_of(schedule), schedule.last_run
    version = encoding.digest([schedule.revision, schedule.due_at, last and [str(last.pk), last.status]])[:16]
    if request.htmx:
        return HttpResponse(status=204, headers={} if request.GET.get("seen") == version else {"HX-Refresh": "true"})
    later = islice(cron.times_after(schedule.due_at), TIMES_SHOWN - 1) if schedule.due_at else ()
    runs = Run.objects.in_bulk([each["run"] for each in schedule.history if each["run"]])
    context = _summary(schedule) | {
        "times": [cron.local(time) for time in (schedule.due_at, *later) if time],
        "input": inputs.shown(schedule),
        "version": version,
        "is_busy": firing.is_busy(schedule),
        "history": [
            (cron.local(datetime.fromisoformat(each["at"])), each["run"] and runs.get(UUID(each["run"])), each["note"])
            for each in schedule.history
        ],
    }
    return render(request, "operating/schedule.html", context)


@page("POST")
def act(request: Request, name: str) -> HttpResponse:
    me = request.member
    people.require_role(me, "operator", "change or run a schedule")
    posted = problems.cleaned(ActionForm(request.POST))
    try:
        match posted["verb"]:
            case "pause":
                schedules.pause(name, by=me)
                messages.success(request, "It is paused. A run that has already started goes on.")
            case "resume":
                schedules.resume(name, by=me, seen=posted["seen"])
                messages.success(request, "It is on.")
            case "run":
                schedules.run_now(name, by=me, seen=posted["seen"], after=posted["after"])
                messages.success(request, "A run has started. It is first under Latest times.")
            case "dismiss":
                schedules.dismiss_notice(name, by=me)
            case "delete":
                schedules.delete(name, by=me, seen=posted["seen"])
                messages.success(request, f"{name} is deleted. The runs that it started are still under Runs.")
                return redirect("schedules")
    except (Conflict, Invalid) as refusal:
        messages.error(request, refusal.message)
    return redirect("schedule", name)


@page("GET", "POST")
def create(request: Request) -> HttpResponse:
    me = request.member
    people.require_role(me, "operator", "make a schedule")
    kinds = [name for name, graph in registry.listed().items() if firing.may_schedule(me, graph)]
    graph = registry.get_startable(request.GET.get("graph", start.default_graph()))
    firing.require_right(me, graph)
    return _form(request, graph, None, {"time_zone": me.tenant.time_zone, "seen": 0}, sorted({*kinds, graph.name}))


@page("GET", "POST")
def edit(request: Request, name: str) -> HttpResponse:
    people.require_role(request.member, "operator", "change a schedule")
    schedule = schedules.find(name, by=request.member)
    initial = recurrence.choices_for(schedule.cron) | {"time_zone": schedule.time_zone, "seen": schedule.revision}
    return _form(request, registry.get_startable(schedule.graph), schedule, initial)


def _summary(schedule: Schedule) -> dict[str, Any]:
    cron = firing.cron_of(schedule)
    return {
        "schedule": schedule,
        "when": cron.in_words(),
        "next": schedule.due_at and cron.local(schedule.due_at),
        "obstacle": firing.obstacle(schedule),
    }


def _form(
    request: Request, graph: Graph[Any], schedule: Schedule | None, initial: dict[str, Any], kinds: Sequence[str] = ()
) -> HttpResponse:
    fields, shown = start.fields_of(graph), inputs.shown(schedule) if schedule else {}
    for field in fields if schedule else ():
        if schedule and field.find(shown) != field.find(schedule.input):
            field.required, field.hint = False, HIDDEN
        else:
            with suppress(TypeError, ValueError):  # the field has another type now, and is filled in afresh
                field.fill(shown)
    form = ScheduleForm(request.POST if request.method == "POST" else None, initial=initial)
    error: Invalid | Conflict | TooLarge | None = None
    seen = form["seen"].value()
    if form.is_bound:
        try:
            values = _read(fields, request, shown)
            if not form.is_valid():
                raise Invalid("Check the marked fields.")
            chosen = form.cleaned_data
            saved = schedules.save(
                schedule.name if schedule else chosen["name"],
                graph=graph.name,
                input=values,
                cron=chosen["cron"],
                time_zone=chosen["time_zone"],
                enabled=schedule.enabled if schedule else not chosen["paused"],
                by=request.member,
                seen=chosen["seen"] if schedule else 0,
            )
            messages.success(request, "It is saved." if saved.enabled else "It is saved, and paused.")
            return redirect("schedule", saved.name)
        except (Invalid, Conflict, TooLarge) as refusal:
            error = refusal
    if isinstance(error, Invalid) and error.code == "invalid_schedule":
        for name, why in error.fields.items():
            form.add_error(name, why)
        error = Invalid("Check the marked fields.")
    context = {
        "graph": graph,
        "kinds": kinds,
        "schedule": schedule,
        "form": form,
        "seen": seen,
        "times": [form[name] for name in recurrence.RecurrenceForm.base_fields],
        "fields": fields,
        "is_stale": error and error.code == "stale_version",
        "error": error and schema_forms.place(error, fields),
    }
    return render(request, "operating/schedule_form.html", context, status=problems.status_of(error) if error else 200)


def _read(fields: Sequence[schema_forms.Field], request: Request, shown: dict[str, Any]) -> dict[str, Any]:
    """What was typed. A field that was left as it was, or is hidden, keeps its exact value."""
    before = {field: field.value for field in fields}
    values: dict[str, Any] = schema_forms.read(fields, request.POST)
    for field in fields:
        is_kept = field.value.strip() == before[field].strip() and (field.value.strip() or field.hint == HIDDEN)
        if is_kept and field.find(shown) is not None:
            holder = values
            for name in field.within:
                holder = holder.setdefault(name, {})
            holder[field.name] = field.find(shown)
    return values
