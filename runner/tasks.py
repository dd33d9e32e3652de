"""The Celery side of the runner. A message is a run's id and nothing else; no result, retry or ETA is used."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

import celery
from celery import shared_task, signals
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, close_old_connections, connections
from django.utils.module_loading import import_string

from runner import engine, logs, registry, scheduler, sweeper
from runner.engine import effects, failures
from runner.models import Worker
from runner.scheduler import Scheduler, Task
from runner.store import clock, pooling, wakeups

logger = logging.getLogger("signoff.worker")
SWEEP_SECONDS = 0.5
BUSY_SWEEP_SECONDS = 0.05
HEARTBEAT_SECONDS = 5
SORTING_SECONDS = 0.02  # messages that come to a full worker within this long share a query
_scheduler: Scheduler | None = None


class _RunTask(celery.Task):  # type: ignore[type-arg]
    def start_strategy(self, app: Any, consumer: Any, **options: Any) -> Any:
        """How Celery handles the task's messages. With a scheduler, it builds no request only to hand an id on."""
        if (chosen := _scheduler) is None:
            return super().start_strategy(app, consumer, **options)

        def offer(message: Any, body: Any, ack: Callable[..., object], *_: object, **__: object) -> None:
            ack(logger, consumer.connection_errors)
            try:
                run_id = UUID((body["args"] if isinstance(body, dict) else message.payload[0])[0])
            except Exception as error:  # it would end the worker's loop
                logger.warning("Passing over a message that names no run: %r", error)
            else:
                chosen.offer(Task(self.name, run_id))

        return offer


@shared_task(name=wakeups.ADVANCE, ignore_result=True, base=_RunTask)
def advance(run_id: str) -> None:
    _perform(wakeups.ADVANCE, UUID(run_id))


@shared_task(name=wakeups.LOOK_UP, ignore_result=True, base=_RunTask)
def look_up(run_id: str) -> None:
    _perform(wakeups.LOOK_UP, UUID(run_id))


def schedule(concurrency: int) -> None:
    """Have this process's tasks run by a scheduler, and not by Celery's pool, which can only take them in order."""
    global _scheduler
    _scheduler = Scheduler(concurrency, _perform)


def _perform(name: str, run_id: UUID) -> None:
    with logs.about(run_id=str(run_id)):
        if name == wakeups.LOOK_UP:
            _surviving(f"look up the calls of run {run_id}", partial(effects.look_up_doubts, run_id))
        else:
            _surviving(f"advance run {run_id}", partial(_advance, run_id))


def _advance(run_id: UUID) -> None:
    """Advancing twice is safe, so a connection that died while idle is found by using it, not by a query of its own."""
    connection: Any = connections[DEFAULT_DB_ALIAS]
    connection.health_check_done = True
    try:
        engine.advance(run_id)
    except Exception as error:
        if not failures.is_outage(error):
            raise
        close_old_connections()
        pooling.refresh()
        engine.advance(run_id)


def _surviving(doing: str, work: Callable[[], object]) -> object:
    """Whatever goes wrong, the work is still in the database, and the sweep will offer it again."""
    try:
        return work()
    except Exception as error:
        if failures.is_outage(error):
            logger.warning("Could not %s, since the database is away: %s", doing, str(error).splitlines()[0])
            pooling.refresh()
        else:
            logger.exception("Could not %s", doing)
        return None
    finally:
        close_old_connections()


class Sweeping(threading.Thread):
    """Sweeps for as long as its Celery worker runs, so that there is no scheduler process to forget."""

    def __init__(self) -> None:
        super().__init__(name="signoff-sweeper", daemon=True)
        self.worker_name = f"{socket.gethostname()}:{os.getpid()}"
        self.stopped = threading.Event()
        # Here, so that a wrong path stops the command, and not just the thread without which no run starts.
        self._chores = {path: _import_chore(path) for path in getattr(settings, "SIGNOFF_CHORES", ())}

    def run(self) -> None:
        # Finding queued runs and each chore have a thread of their own: when one hangs, deadlines must still fire.
        chores = self._chores | {"fire schedules and recheck tickets": sweeper.consult_graphs}
        if _scheduler:
            threading.Thread(target=self._tend, args=[_scheduler], name="signoff-scheduler", daemon=True).start()
        else:
            chores["redeliver"] = sweeper.redeliver
        for doing, work in chores.items():
            threading.Thread(target=self._repeat, args=[doing, work], daemon=True).start()
        self._beat_at = 0.0
        self._repeat("sweep", self._sweep)
        _surviving("withdraw the heartbeat", Worker.objects.filter(name=self.worker_name).delete)
        connections.close_all()

    def _tend(self, tended: Scheduler) -> None:
        pooling.stay_out()
        while not self.stopped.wait(SORTING_SECONDS):
            _surviving("find queued runs", tended.tend)
            tended.needs_tending.wait(scheduler.POLL_SECONDS)
        connections.close_all()

    def _repeat(self, doing: str, work: Callable[[], bool]) -> None:
        pooling.stay_out()
        while not self.stopped.wait(BUSY_SWEEP_SECONDS if _surviving(doing, work) else SWEEP_SECONDS):
            pass
        connections.close_all()

    def _sweep(self) -> bool:
        if time.monotonic() > self._beat_at:
            now = clock.now()
            graphs, upgrades = sorted(registry.loaded()), sorted(registry.upgradable())
            Worker(self.worker_name, graphs=graphs, upgrades=upgrades, trouble=scheduler.trouble(), seen_at=now).save()
            Worker.objects.filter(seen_at__lt=now - timedelta(days=1)).delete()
            self._beat_at = time.monotonic() + HEARTBEAT_SECONDS
        return max(sweeper.fire_deadlines(), sweeper.offer_slots(SWEEP_SECONDS))


def _import_chore(path: str) -> Callable[[], bool]:
    try:
        chore: Callable[[], bool] = import_string(path)
    except ImportError as error:
        raise ImproperlyConfigured(f"The chore {path!r} cannot be loaded: {error}.") from error
    return chore


_sweeping: list[Sweeping] = []


@signals.worker_ready.connect
def start_sweeping(**_: Any) -> None:
    if not _sweeping:
        _sweeping.append(Sweeping())
        _sweeping[0].start()


@signals.worker_shutdown.connect
def stop_sweeping(**_: Any) -> None:
    while _sweeping:
        sweeping = _sweeping.pop()
        sweeping.stopped.set()
        sweeping.join(2)
