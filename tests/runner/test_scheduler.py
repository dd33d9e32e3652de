"""Whose run a worker takes first."""

from runner import runs
from runner.engine import thread_pool
from runner.scheduler import Scheduler, Task
from runner.store import wakeups
from tests.support.graphs import line


def test_a_new_worker_learns_of_every_waiting_tenant_before_it_takes_a_message(cast, later, monkeypatch):
    graph, started = line(lambda state, ctx: None), []
    busy = [runs.start(graph, {}, tenant="shop").pk for _ in range(3)]
    quiet = runs.start(graph, {}, tenant="other").pk
    later(seconds=5)
    monkeypatch.setattr(thread_pool, "start", started.append)
    performed = []
    scheduler = Scheduler(1, lambda name, run_id: performed.append(run_id))

    for run_id in busy:  # the quiet tenant's message is behind these
        scheduler.offer(Task(wakeups.ADVANCE, run_id))
    assert started == []
    scheduler.tend()
    (work,) = started
    work()

    assert sorted(performed) == sorted([*busy, quiet])
