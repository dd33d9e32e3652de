import socket
import threading
from datetime import timedelta

from celery.worker import state

from console.celery import app
from runner import tasks
from runner.engine import shutdown
from runner.errors import Conflict, Missing
from runner.models import Worker as Heartbeat
from runner.store import clock, pooling, wakeups

CONCURRENCY = 8
CONNECTIONS = 16
SILENCE = timedelta(seconds=30)


def check() -> None:
    """Raise unless this host, or container, has workers that have lately swept the database and can all take work."""
    here = Heartbeat.objects.filter(name__startswith=f"{socket.gethostname()}:", seen_at__gt=clock.now() - SILENCE)
    if not here:
        raise Missing(f"No worker on this host has reached the database in {SILENCE.seconds} seconds.")
    for worker in here:
        if worker.trouble:
            raise Conflict(f"Worker {worker.name} cannot take work: {worker.trouble}. Restart it.")


class Worker:
    """A real Celery worker, on a thread. It only hands messages to the scheduler, whose threads run the nodes."""

    def __init__(self, concurrency: int = CONCURRENCY, connections: int = CONNECTIONS) -> None:
        pooling.limit(connections)
        tasks.schedule(concurrency)
        controller = app.WorkController(
            pool_cls="solo",
            concurrency=1,
            prefetch_multiplier=0,  # no limit: an approval's message must not wait behind any other
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        self.thread = threading.Thread(target=controller.start, name="signoff-worker", daemon=True)

    def start(self) -> None:
        tasks.start_sweeping()  # now, and not once the broker answers: deadlines must fire without it
        self.thread.start()

    def stop(self) -> None:
        shutdown.begin()
        vars(state)["should_stop"] = 0  # the exit code. Celery's own signal handlers stop a worker in this way
        tasks.stop_sweeping()
        shutdown.hand_over()
        wakeups.flush()
