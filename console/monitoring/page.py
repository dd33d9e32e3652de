"""The Health page."""

from collections import Counter, defaultdict
from datetime import timedelta

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render

from console.monitoring import charts, figures, history
from console.pages import durations
from console.signin.access import Request, page
from runner import people
from runner.models.run import UNFINISHED
from runner.store import clock

BEHIND = timedelta(minutes=1)
LETTERS_SHOWN = 10


@page("GET")
def show(request: Request) -> HttpResponse:
    people.require_oversight(request.member, "see the Health page")
    scope = Q(tenant_id=request.member.tenant_id)
    workers, due, letters = figures.live_workers(), figures.oldest_due(scope), figures.unsent_letters(scope)
    able = figures.workers_by_version(workers)
    counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    days = history.last_days(request.member.tenant_id)
    for (graph, version, status), count in sorted(history.open_runs(request.member.tenant_id, days).items()):
        counts[graph, version][status] = count
    versions = [
        {"name": name, "counts": [runs[status] for status in UNFINISHED], "total": runs.total(), "workers": able[name]}
        for name, runs in counts.items()
    ]
    context = {
        "now": clock.now(),
        "workers": workers,
        "oldest_due": "" if due is None else durations.in_words(due),
        "is_behind": due is not None and due > BEHIND,
        "statuses": UNFINISHED,
        "versions": versions,
        "open_runs": sum(runs.total() for runs in counts.values()),
        "stranded": sum(runs.total() for name, runs in counts.items() if not able[name]),
        "unpaid": figures.unpaid(scope),
        "letter_count": letters.count(),
        "letters": letters.defer("body").order_by("-created_at")[:LETTERS_SHOWN],
        "charts": [charts.volume(days), charts.time_to_decision(days), charts.outcomes(days)],
    }
    return render(request, "monitoring/health.html", context)
