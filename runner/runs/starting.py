"""Starting a run."""

import unicodedata
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from django.db import IntegrityError, connection, transaction
from django.db.models import QuerySet
from pydantic import BaseModel, ValidationError

from runner import people, registry
from runner.errors import Conflict, Forbidden, Invalid, kind_of
from runner.graph import encoding, sensitive
from runner.graph.builder import Graph
from runner.graph.routes import START, Position
from runner.graph.state import Stored
from runner.models import Checkpoint, Member, Run, Tenant, TraceEntry
from runner.models.fields import storable
from runner.models.run import new_id
from runner.runs import threads
from runner.store import checkpoints, clock, moves, wakeups
from runner.store.sql import ahead, batch, rows, writes
from runner.store.sql.queries import compiled
from runner.store.sql.writes import Write

LONGEST_NAME = 200
Input = Mapping[str, object] | BaseModel


def start(
    graph: Graph[Any] | str,
    input: Input,
    *,
    tenant: Tenant | str,
    by: people.Person | None = None,
    key: str | None = None,
    thread: str | None = None,
    on_behalf_of: people.Person | None = None,
) -> Run:
    """Queue a run. A `key` that was used before gives the earlier run, whose `is_repeat` is then true."""
    graph = resolve(graph)
    home = people.find_tenant(tenant)
    request = read_input(graph, input)
    run = new_run(graph, request, home, key)
    run.thread = checked_name("thread", thread)
    reads = [*people.reads(by), _keyed.request(home.pk, key, graph.name)] if key and isinstance(by, Member) else []
    with ahead.reading(reads):
        run.requester = None if by is None else requester(home, by)
        run.on_behalf_of = None if on_behalf_of is None else _asked_for(home, on_behalf_of)
        if earlier := _earlier(run):
            return earlier
    try:
        # The insert is one statement, but its failure would spoil the caller's transaction.
        with transaction.atomic() if run.thread or connection.in_atomic_block else nullcontext():
            if run.thread:
                batch.save(run)  # before the thread's last state is read, since it takes the thread
                threads.put_last(run)
            first = first_rows(graph, run, threads.first_state(graph, request, run))
            writes.send([Write(row) for row in (first if run.thread else (run, *first))])
            run._state.adding = False
    except IntegrityError:
        if earlier := _earlier(run):
            return earlier
        if run.thread is None:
            raise
        raise Conflict(f"Thread {thread!r} has a run that has not finished.", code="thread_busy") from None
    wakeups.after_commit(run.pk, backlog=True)
    return run


def read_input(graph: Graph[Any], input: Input) -> BaseModel:
    if not isinstance(input, Mapping | BaseModel):
        raise Invalid(f"The input must be an object with named fields, not {kind_of(input)}.")
    values = {name: getattr(input, name) for name in input.model_fields_set} if isinstance(input, BaseModel) else input
    try:
        return graph.input.model_validate(dict(values), extra="forbid", strict=False, by_name=True)
    except ValidationError as error:
        raise Invalid.from_validation(error) from None


def checked_name(what: str, name: str | None) -> str | None:
    if name is not None:
        if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
            raise Invalid(f"A {what} must be text of 1 to {LONGEST_NAME} characters.")
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
            raise Invalid(f"A {what} cannot hold control characters.")
    return name


def state(run: Run, step: int | None = None) -> Stored:
    """The stored state at a checkpoint, by default the last."""
    return checkpoints.read(run, step).state


def new_run(graph: Graph[Any], request: BaseModel, tenant: Tenant, key: str | None) -> Run:
    """Queued, and not yet saved."""
    now = clock.now()
    return rows.new(
        Run,
        id=new_id(now),
        tenant=tenant,
        graph=graph.name,
        version=graph.version,
        sensitive_fields=graph.sensitive_fields or None,
        key=checked_name("key", key),
        input_digest=_digest(request),
        title=graph.title(request)[:LONGEST_NAME],
        order=_order(graph, request),
        due_at=now + moves.DELIVERY,
        created_at=now,
        moved_at=now,
    )


def first_rows(graph: Graph[Any], run: Run, state: Stored) -> tuple[Checkpoint, TraceEntry]:
    position = graph.routes.follow(Position((START,)), lambda: graph.state.load(state))
    return checkpoints.first(run, graph, state, position)


def resolve(graph: Graph[Any] | str) -> Graph[Any]:
    if isinstance(graph, str):
        return registry.get(graph)
    if registry.loaded().get((graph.name, graph.version)) is not graph:
        registry.register(graph)
    return graph


def requester(tenant: Tenant, by: people.Person) -> Member:
    member = people.find_member(tenant.pk, by)
    if member is None:
        raise Forbidden(f"{by} is not a member of {tenant}.")
    people.require_role(member, "requester", "start a run")
    return member


def _asked_for(tenant: Tenant, person: people.Person) -> Member:
    member = people.find_member(tenant.pk, person)
    if member is None:
        raise Invalid(f"on_behalf_of: {person} is not a member of {tenant}.")
    return member


def _order(graph: Graph[Any], request: BaseModel) -> str | None:
    order = getattr(request, "order", None)
    if not isinstance(order, str | int) or sensitive.marks_of(graph.state.model, graph.input).field("order"):
        return None  # a search would confirm a guess at a masked value
    return storable(str(order)[:LONGEST_NAME])


def _digest(request: BaseModel) -> str:
    # A default from a factory, such as the time, differs between two sendings of the same request.
    fields = type(request).model_fields.items()
    made = {name for name, field in fields if field.default_factory and name not in request.model_fields_set}
    return encoding.digest(request.model_dump(exclude=made))


def _earlier(run: Run) -> Run | None:
    earlier = _keyed(run.tenant_id, run.key, run.graph) if run.key else []
    return as_repeat(run, earlier[0]) if earlier else None


@compiled
def _keyed(tenant_id: int, key: str, graph: str) -> QuerySet[Run]:
    return Run.objects.filter(tenant_id=tenant_id, key=key, graph=graph)


def as_repeat(run: Run, earlier: Run) -> Run:
    """The earlier run with this key, provided that it was asked the same thing."""
    if (earlier.input_digest, earlier.thread, earlier.on_behalf_of_id) != (
        run.input_digest,
        run.thread,
        run.on_behalf_of_id,
    ):
        raise Conflict(f"The key {run.key!r} was used before, with other input.", code="key_reused")
    earlier.is_repeat = True
    return earlier
