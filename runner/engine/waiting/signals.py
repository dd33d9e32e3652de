"""`ctx.wait`: taking the oldest signal of a name, or pausing until one comes."""

from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from runner import registry
from runner.engine.calling import results
from runner.engine.dry_runs import WouldWait
from runner.errors import Invalid
from runner.graph import encoding, sensitive, validation
from runner.graph.exceptions import GraphError
from runner.models import Call, Run
from runner.models.call import CallStatus, Kind
from runner.store import alerts, clock, trace
from runner.store.halts import Paused
from runner.store.journal import Journal, is_new
from runner.store.leases import Lease
from runner.tickets import questions


def wait(lease: Lease, journal: Journal, name: str, model: Any, timeout: timedelta | None) -> Any:
    validation.check_name("A signal", name)
    if not (timeout is None or isinstance(timeout, timedelta)):
        raise GraphError(f"`ctx.wait` takes a timedelta as its timeout, not {timeout!r}.")
    adapter: TypeAdapter[Any] = TypeAdapter(model)
    call = journal.ask(Kind.SIGNAL, digest=encoding.digest(name))
    if lease.run.fork_of:
        raise WouldWait(name)
    if is_new(call):
        call.tool, call.source = name, registry.source_of(model)
        call.args = {"schema": adapter.json_schema(by_alias=False)}  # so that a sender can be told of a bad payload
        call.deadline = None if timeout is None else clock.now() + timeout
    if call.status != CallStatus.DONE:
        with lease.locked() as run:
            _settle(run, call, adapter, sensitive.Marks(model))
    if call.status != CallStatus.DONE:
        raise Paused([call])
    return None if call.result is None else questions.load(adapter, call.result["answer"])


def _settle(run: Run, call: Call, adapter: TypeAdapter[Any], marks: sensitive.Marks) -> None:
    """Senders hold the run's lock too, so a signal is either seen here or finds the call waiting."""
    untaken = run.signals.filter(name=call.tool, taken_by=None).order_by("id")
    # By when it came and not by when a worker got here, so that a slow worker gives the same answer.
    for signal in untaken.filter(created_at__lte=call.deadline) if call.deadline else untaken:
        run.signals.filter(pk=signal.pk).update(taken_by=call.pk)
        sensitive.note(marks, signal.payload)  # the node may log it, and a validator may quote it
        try:
            questions.load(adapter, signal.payload)
        except Invalid as error:  # it came early, when nobody knew what it must fit
            alerts.alert(run, "bad_signal", f"A signal `{call.tool}` did not fit, and was passed over. {error}")
            continue
        if is_new(call):
            trace.record(run, "resume", "signal", signal=call.tool, early=True)
        results.end(call, CallStatus.DONE, result={"answer": signal.payload})
        break
    else:
        if call.deadline and call.deadline <= clock.now():
            results.end(call, CallStatus.DONE)
        else:
            call.status, call.due_at = CallStatus.WAITING, call.deadline
    call.save(force_insert=is_new(call))
