import socket
import threading
from datetime import timedelta

from celery.worker import state

from console.celery import app
from runner import tasks
from runner.engine import shutdown
from runner.models import Worker as Heartbeat
from runner.store import clock, wakeups
from runner.store.sql import pooling

CONCURRENCY = 8
CONNECTIONS = 16
SILENCE = timedelta(seconds=30)


def is_running_here() -> bool:
    """Whether a worker of this host, or container, has lately swept the database."""
    here = Heartbeat.objects.filter(name__startswith=f"{socket.gethostname()}:")
    return here.filter(seen_at__gt=clock.now() - SILENCE).exists()


class Worker:
    """A real Celery worker, on a thread. Its pool is threads too, since nodes mostly wait for providers."""

    def __init__(self, concurrency: int = CONCURRENCY, connections: int = CONNECTIONS) -> None:
        if 2 * concurrency > connections:  # a run needs one for its node, and may need one for its tool
            pooling.limit(connections)
        controller = app.WorkController(
            pool_cls="threads",
            concurrency=concurrency,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        self.thread = threading.Thread(target=controller.start, name="signoff-worker", daemon=True)

    def start(self) -> None:
        self.thread.start()
        tasks.start_sweeping()  # now, and not once the broker answers: deadlines must fire without it

    def stop(self) -> None:
        shutdown.begin()
        vars(state)["should_stop"] = 0  # the exit code. Celery's own signal handlers stop a worker in this way
        tasks.stop_sweeping()
        shutdown.hand_over()
        wakeups.flush()
