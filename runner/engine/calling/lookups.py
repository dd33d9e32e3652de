"""Asking a tool's `reconcile` what became of a send. Looking changes nothing, so it needs no lease."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from runner import logs
from runner.engine.calling import attempts, outcomes, results
from runner.engine.calling.outcomes import Send
from runner.graph.actions import Action
from runner.graph.exceptions import NotFound
from runner.graph.tools import find_tool
from runner.models import Call, Run
from runner.models.call import CallStatus
from runner.tickets import policy


def look_up(run: Run, call: Call, action: Action[Any], *, quietly: bool = False) -> Call | None:
    """The call, done, if the provider shows it. Anything else proves nothing, and is None."""
    if action.tool.reconciler is None:
        return None
    outcome = attempts.make(action, policy.handle(run, call, action), function=action.tool.reconciler)
    if outcome.error is None:
        outcome = replace(outcome, error=_objection(action, outcome.value))
    if outcome.error is None:
        return outcomes.record(Send(run.pk, call.pk, action.tool, call.attempts, is_look_up=True), outcome)
    if not quietly:
        results.entry(run, call, outcome, looked_up=True).save()
    return None


def _objection(action: Action[Any], found: object) -> Exception | None:
    """Unlike a send's answer, a look-up's is proof only if it is a proper result: `ledger.get(key)` gives None."""
    try:
        if found is None and not action.tool.signature.returns_nothing:
            return NotFound("The look-up returned None.")
        results.stored(action.tool, found)
    except Exception as error:
        return error
    return None


def look_up_doubts(run_id: UUID) -> None:
    """A provider may show a payment some time after taking it, so calls in doubt are looked up again and again."""
    for call in Call.objects.filter(run_id=run_id, status=CallStatus.IN_DOUBT).select_related("run__tenant"):
        if tool := find_tool(call.source):
            with logs.about(tenant=call.run.tenant.slug, graph=call.run.graph):
                look_up(call.run, call, tool.restore(call.args), quietly=True)
