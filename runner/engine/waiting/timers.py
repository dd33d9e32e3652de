"""`ctx.sleep` and `ctx.now`."""

from datetime import datetime, timedelta

from runner.graph.exceptions import GraphError
from runner.models import Call
from runner.models.call import CallStatus
from runner.store import clock
from runner.store.halts import Paused
from runner.store.journal import is_new
from runner.store.leases import Lease


def sleep(lease: Lease, call: Call, delta: timedelta) -> None:
    if not isinstance(delta, timedelta):
        raise GraphError(f"`ctx.sleep` takes a timedelta, not {delta!r}.")
    if is_new(call):
        call.status, call.due_at = CallStatus.WAITING, clock.now() + delta
        lease.write(call)
    if call.due_at and call.due_at > clock.now():
        raise Paused([call])


def now(lease: Lease, call: Call) -> datetime:
    if is_new(call):
        call.status, call.result = CallStatus.DONE, call.created_at.isoformat()
        lease.write(call)
    return datetime.fromisoformat(call.result)
