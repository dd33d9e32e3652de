from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from console import listing
from console.pages.access import Request, page
from runner import people, registry, runs, traces
from runner.models.run import UNFINISHED, Status

RUNS_A_PAGE = 50
ENTRIES_A_PAGE = 200


@page("GET")
def index(request: Request) -> HttpResponse:
    query = request.GET
    rows = listing.matching(people.visible_runs(request.member), status=query.get("status"), graph=query.get("graph"))
    found, older = listing.page(
        rows.select_related("requester__user"), query.get("cursor"), RUNS_A_PAGE, newest_first=True
    )
    context = {"runs": found, "older": older, "statuses": Status.choices, "graphs": list(registry.latest())}
    return render(request, "runs/list.html", context)


@page("GET")
def show(request: Request, run_id: UUID) -> HttpResponse:
    run = listing.one(people.visible_runs(request.member), run_id, "run")
    version = f"{run.epoch}.{run.step}"
    if request.htmx and request.GET.get("seen") == version:
        return HttpResponse(status=204)
    entries, later = listing.page(run.trace.all(), request.GET.get("cursor"), ENTRIES_A_PAGE)
    context = {
        "run": run,
        "version": version,
        "is_live": run.status in UNFINISHED,
        "items": traces.expand(run, entries),
        "later": later,
        "state": runs.state(run),
        "alerts": run.alerts.all(),
        "tickets": request.authority.visible_tickets().filter(run=run).order_by("-id")[:20],
    }
    return render(request, "runs/_run.html" if request.htmx else "runs/run.html", context)
