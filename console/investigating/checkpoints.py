"""One checkpoint: its whole state, and a fork from it."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.investigating import edits, path
from console.investigating.runs import visible
from console.signin.access import Request, page
from runner import registry, runs, traces
from runner.errors import Invalid, Missing


@page("GET", "POST")
def show(request: Request, run_id: UUID, step: int) -> HttpResponse:
    run = visible(request, run_id)
    if run.erased_at:
        raise Missing("The run was erased, and its checkpoints with it.")
    if step > run.step:
        raise Missing(f"The run's checkpoints are 0 to {run.step}.")
    state = traces.state(run, step)
    fields, problem = edits.fields(state, request.POST), ""
    if request.method == "POST":
        try:
            return redirect("run", runs.fork(run.pk, by=request.member, step=step, state=edits.changed(fields)).pk)
        except Invalid as error:
            problem = error.message
    context = {
        "run": run,
        "point": run.checkpoints.only("position", "versions", "created_at").get(step=step),
        "state": [(field.name, state[field.name]) for field in fields],
        "fields": fields,
        "problem": problem,
        "can_fork": getattr(registry.loaded().get((run.graph, run.version)), "can_fork", True),
        "picture": path.draw(run, step),
    }
    return render(request, "runs/checkpoint.html", context, status=422 if problem else 200)
