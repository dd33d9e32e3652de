"""Sending a run a signal."""

import json
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Q

from runner import people
from runner.errors import Conflict, Forbidden, Invalid, Missing, TooLarge
from runner.graph import encoding, validation
from runner.graph.exceptions import GraphError
from runner.models import Member, Run, Signal
from runner.models.call import CallStatus, Kind
from runner.runs.starting import checked_name
from runner.store import clock, moves
from runner.tickets import questions

MOST_BYTES = 1_000_000
MOST_UNTAKEN = 10_000  # in one run


def signal(
    run_id: UUID | str, name: str, payload: object = None, *, by: people.Person | None = None, key: str | None = None
) -> Signal:
    """Keep `payload` for the run's next `ctx.wait` of this name, and wake the run if it is there already.

    A `key` that was used before gives the earlier signal, whose `is_repeat` is then true.
    """
    found, sender = _addressed(run_id, by)
    made = _new(name, payload, key)
    with moves.locked(found) as run:
        if earlier := made.key and run.signals.filter(name=name, key=made.key).first():
            if earlier.digest != made.digest:
                raise Conflict(f"The key {key!r} was used before, with another payload.", code="key_reused")
            earlier.is_repeat = True
            return earlier
        if run.is_over or run.erased_at:
            raise Conflict(f"The run is {run.status}, so it takes no more signals.", code="already_ended")
        if run.signals.filter(taken_by=None).count() >= MOST_UNTAKEN:
            raise TooLarge(f"The run has {MOST_UNTAKEN:,} signals that it has not taken, which is the limit.")
        made.run, made.created_at = run, clock.now()
        in_time = Q(deadline=None) | Q(deadline__gte=made.created_at)
        waits = run.calls.filter(in_time, step=run.step, kind=Kind.SIGNAL, tool=name, status=CallStatus.WAITING)
        if first := waits.order_by("created_at").first():
            questions.check(first.source, first.args["schema"], made.payload, "The payload")
        made.save(force_insert=True)
        if waits.update(status=CallStatus.PENDING, due_at=None):
            moves.wake(run, "signal", signal=name, by=sender and sender.name)
        return made


def _addressed(run_id: UUID | str, by: people.Person | None) -> tuple[UUID, Member | None]:
    try:
        found, tenant_id, requester_id = Run.objects.values_list("pk", "tenant_id", "requester_id").get(pk=run_id)
    except (Run.DoesNotExist, ValidationError):
        raise Missing("There is no such run.") from None
    if by is None:
        return found, None
    member = people.find_member(tenant_id, by)
    if member is None or not (member.oversees or member.pk == requester_id):
        raise Missing("There is no such run.")
    if "operator" not in member.role_names and not (member.pk == requester_id and "requester" in member.role_names):
        raise Forbidden("Only the run's requester or an operator can send it a signal.")
    return found, member


def _new(name: str, payload: object, key: str | None) -> Signal:
    try:
        validation.check_name("A signal", name)
    except GraphError as error:
        raise Invalid(str(error)) from None
    text = encoding.dumps(encoding.loosely(payload))
    if (size := len(text.encode())) > MOST_BYTES:
        raise TooLarge(f"The payload is {size:,} bytes, and the limit is {MOST_BYTES:,}.")
    stored = json.loads(text)
    return Signal(name=name, key=checked_name("key", key), payload=stored, digest=encoding.digest(stored))
