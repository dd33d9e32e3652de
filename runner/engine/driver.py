"""Claiming a run and taking it step by step until it stops."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from runner import logs
from runner.engine import shutdown, steps, stops, switching, versions
from runner.engine.hosting import Hosted
from runner.graph.builder import Graph
from runner.models import Call, Run
from runner.models.run import MOVING, Status
from runner.store import checkpoints, journal, leases, renewal
from runner.store.checkpoints import Point
from runner.store.halts import LeaseLost, Stopped, SwitchedOff
from runner.store.leases import Lease
from runner.store.queries import compiled

logger = logging.getLogger("signoff.worker")
SLICE_SECONDS = 5.0  # after this, a run that is still going lets the others have a turn
SUSPECT_LAPSES = 2
_one_suspect = threading.Lock()


def advance(run_id: UUID) -> None:
    """Drive a run until it waits, ends or has had its time slice. Safe to call twice, late or concurrently."""
    for run in _queued(run_id):
        with logs.about(tenant=run.tenant.slug, graph=run.graph):
            if not shutdown.has_begun():
                _take_up(run)


@compiled
def _queued(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.select_related("tenant").filter(pk=run_id, status=Status.QUEUED)


def _take_up(run: Run) -> None:
    graph = versions.graph_for(run)
    if graph is None:
        return
    with _quarantine(run) as admitted:
        is_fresh = run.epoch == 0
        if admitted and (lease := leases.claim(run)):
            with suppress(LeaseLost), renewal.renewing(lease):
                try:
                    _drive(lease, graph, is_fresh)
                except Stopped as stop:
                    stops.halt(lease, graph, stop)
                except SwitchedOff as off:
                    switching.hold(lease, off.target)
            if logger.isEnabledFor(logging.INFO):
                for stopped in Run.objects.filter(pk=run.pk).exclude(status__in=MOVING):
                    logger.info("Run stopped: %s (%s)", stopped.status, stopped.stop_reason)


def _drive(lease: Lease, graph: Graph[Any], is_fresh: bool) -> None:
    slice_ends = time.monotonic() + SLICE_SECONDS
    point = versions.take_up(lease, graph, checkpoints.read(lease.run))
    recorded: list[Call] = []
    if not is_fresh:
        lease.note(checkpoints.entry(lease.run, point, restored=True))
        recorded = journal.load(lease.run)
    while following := _take_step(lease, graph, point, recorded):
        if shutdown.has_begun():
            return lease.release("handover")
        if time.monotonic() > slice_ends:
            return lease.release("time_slice", backlog=True)
        # The same step again means that a wait ended while its node was still unwinding.
        recorded = journal.load(lease.run) if following.step == point.step else []
        point = following
    return None


def _take_step(lease: Lease, graph: Graph[Any], point: Point, recorded: list[Call]) -> Point | None:
    if isinstance(graph, Hosted):
        return graph.take_step(lease, point, recorded)
    return steps.take(lease, graph, point, recorded)


@contextmanager
def _quarantine(run: Run) -> Iterator[bool]:
    """A node that kills its process takes its neighbours' leases with it, and they would be taken up together again.

    So runs that keep losing their worker take turns, and only the guilty one reaches `crash_loop`.
    The sweep offers a run that was turned away again.
    """
    if run.lapses < SUSPECT_LAPSES:
        yield True
    elif _one_suspect.acquire(blocking=False):
        try:
            yield True
        finally:
            _one_suspect.release()
    else:
        yield False
