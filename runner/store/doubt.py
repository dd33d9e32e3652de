"""Handing an effect whose outcome nobody knows to a person. The caller holds the run's lock."""

from runner.models import Call, Run
from runner.models.call import CallStatus
from runner.store import alerts, clock, trace


def declare(run: Run, call: Call) -> None:
    """The sweeper goes on looking it up, but only a person's answer can have it sent again."""
    call.status, call.due_at, call.setbacks = CallStatus.IN_DOUBT, clock.now(), 0
    call.save(update_fields=["status", "due_at", "setbacks"])
    trace.record(run, "interrupt", "in_doubt", call=call.key, tool=call.tool, error=call.error)
    alerts.alert(run, "in_doubt", f"Nobody knows whether `{call.tool}` happened. Its key is {call.key}.")


def declare_all(run: Run) -> None:
    """The run has stopped, so no node will find out what became of the calls that it had under way."""
    for call in run.calls.filter(step=run.step, status__in=[CallStatus.SENDING, CallStatus.UNKNOWN]):
        declare(run, call)
