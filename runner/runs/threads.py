"""The state that a run starts with: its input, on top of what the run before it in its thread left."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, ValidationError

from runner.errors import Conflict, Invalid
from runner.graph.builder import Graph
from runner.graph.exceptions import GraphError
from runner.graph.routes import START
from runner.graph.state import Stored
from runner.models import Run
from runner.models.call import CallStatus
from runner.models.run import Status
from runner.models.ticket import TicketStatus
from runner.store import checkpoints, clock, moves
from runner.store.sql import batch


def first_state(graph: Graph[Any], request: BaseModel, run: Run) -> Stored:
    values = {name: getattr(request, name) for name in type(request).model_fields}
    last = _last_in_thread(run) if run.thread else None
    try:
        if last is None or last.erased_at:
            return graph.state.store(values)
        if run.requester and run.requester.pk != last.requester_id and not run.requester.oversees:
            # Its state would show them a colleague's run.
            raise Conflict(f"Thread {run.thread!r} is someone else's.", code="thread_busy")
        if graph.input is graph.state.model:  # its defaults would wipe out the thread
            values = {name: values[name] for name in request.model_fields_set}
        return graph.state.merge(_inherited(graph, last), [(START, values)])
    except ValidationError as error:
        raise Invalid.from_validation(error) from None
    except GraphError as error:
        raise Invalid(f"The input does not go with the state of thread {run.thread!r}. {error}") from None


def _inherited(graph: Graph[Any], last: Run) -> Stored:
    holds = f"Thread {last.thread!r} holds the state of {last.graph} version {last.version}"
    if last.graph != graph.name:
        raise Conflict(f"{holds}.")
    try:
        inherited = graph.upgraded(checkpoints.read(last).state, last.version)
    except GraphError as error:
        raise Conflict(f"{holds}. {error}") from None
    if unknown := graph.state.unknown_fields(inherited):
        raise Conflict(f"{holds}. Version {graph.version} has no `{unknown[0]}`, and no upgrade from there.")
    return inherited


def put_last(run: Run) -> None:
    """Another run may have come and gone since this one was made, or have been made by a clock that is ahead."""
    last = _last_in_thread(run)
    if last and last.created_at >= run.created_at:
        run.created_at = last.created_at + timedelta(microseconds=1)
        batch.save(run, "created_at")
    if last and last.status == Status.FAILED:
        leave_behind(last)


def leave_behind(failed: Run) -> None:
    """It can never resume now, so its tickets close."""
    # Without waiting: a resume may hold it and be waiting for the thread. A ticket left open refuses every answer.
    with suppress(Run.DoesNotExist), moves.locked(failed.pk, wait=False):
        now, still_open = clock.now(), failed.tickets.filter(status=TicketStatus.OPEN)
        failed.calls.filter(tickets__in=still_open).update(status=CallStatus.CANCELLED, ended_at=now)
        still_open.update(status=TicketStatus.CANCELLED, decided_at=now)


def _last_in_thread(run: Run) -> Run | None:
    return Run.objects.filter(tenant=run.tenant, thread=run.thread).exclude(pk=run.pk).order_by("-created_at").first()
