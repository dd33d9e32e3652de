"""The open runs that this process's code could not take up. Nothing is changed, and no node is entered."""

from collections.abc import Iterator

from django.db.models import Q

from runner import registry
from runner.engine import versions
from runner.graph.tools import find_tool
from runner.models import Call, Run, Tenant
from runner.models.call import Kind
from runner.models.run import MAY_GO_ON
from runner.store import checkpoints


def stranded(tenant: Tenant | None = None) -> Iterator[tuple[Run, str]]:
    """Each with the reason. A failed run counts as open, since it may be resumed."""
    runs = Run.objects.filter(Q(tenant=tenant) if tenant else Q(), status__in=MAY_GO_ON)
    for run in runs.filter(erased_at=None).select_related("tenant").order_by("pk").iterator():
        if reason := _obstacle(run):
            yield run, reason


def _obstacle(run: Run) -> str:
    graph = registry.successor(run.graph, run.version)
    if graph is None:
        return f"Version {run.version} of `{run.graph}` is not loaded, and no later version has an upgrade from it."
    if problem := versions.misfit(graph, checkpoints.read(run), run.version):
        return problem
    begun = run.calls.filter(step=run.step, kind__in=[Kind.EFFECT, Kind.APPROVAL]).defer("result")
    return next(filter(None, map(_changed_tool, begun)), "")


def _changed_tool(call: Call) -> str:
    """The node could not ask for this action again, and would be held as `diverged`."""
    tool = find_tool(call.source)
    if tool is None:
        return f"It has asked for `{call.tool}`, and no such tool is loaded."
    try:
        if tool.signature.digest(tool.signature.store(**call.args)) == tool.signature.digest(call.args):
            return ""
        return f"It has asked for `{call.tool}`, which now takes other arguments."
    except Exception as error:  # its validators may raise anything, and the other runs must still be listed
        return f"It has asked for `{call.tool}`, which now refuses those arguments: {error}"
