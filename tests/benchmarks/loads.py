"""Signoff alone, under loads that no peer is set against."""

import time
from itertools import accumulate

import httpx
import redis

from tests.benchmarks import compared, ledger
from tests.benchmarks.installation import installed
from tests.benchmarks.ledger import new_name, now
from tests.benchmarks.rig import idling, megabytes, until
from tests.support.product import Product


def backlog(rig):
    """Approvals, from the moment that `signoff import` has queued 10,000 runs."""
    with compared.running(rig, "signoff", "") as system:
        batch, names = compared.paused(system, rig.sized(30))
        imported, size = new_name(), rig.sized(10_000)
        lines = "".join(f"{number},{imported}\n" for number in range(size))
        (rig.folder / "backlog.csv").write_text(f"request_id,batch\n{lines}")
        system.product.command("import", "six_steps", "backlog.csv", "--tenant", "shop", "--as", "rosa")
        samples = compared.approve_one_by_one(system, batch, names)
        return {"ms": samples, "still_queued": size - ledger.size(imported, "lookup")}


def waiting(rig, size):
    """An idle worker, and one round of everything that it repeats, among runs that wait for a person."""
    with installed(rig) as (product, _):
        from django.conf import settings
        from django.utils.module_loading import import_string

        from runner import sweeper
        from tests.benchmarks import seeding

        seeding.seed(runs=rig.sized(size), waiting=rig.sized(size))
        worker = product.worker()
        time.sleep(2)
        idle = idling(worker.popen.pid, rig.sized(10, least=1))
        with redis.Redis.from_url(rig.broker) as broker:
            messages = sum(broker.llen(key) for key in broker.scan_iter(_type="list"))
        worker.stop()
        jobs, samples = [sweeper.sweep, sweeper.redeliver, *map(import_string, settings.SIGNOFF_CHORES)], []
        for _ in range(rig.sized(200)):
            began = now()
            for job in jobs:
                job()
            samples.append((now() - began) * 1000)
        assert rig.value("SELECT count(*) FROM runner_run WHERE status = 'waiting'") >= rig.sized(size)
        return idle | {"sweep_ms": samples, "messages": messages}


def importing(rig, size):
    """`signoff import` of the bundled refund, less the time that the command takes for one row."""
    size = rig.sized(size)
    with installed(rig) as (product, _):
        _import(product, "warming", 1)
        (overhead, _), (seconds, peak) = _import(product, "one", 1), _import(product, "many", size)
        assert rig.value("SELECT count(*) FROM runner_run") == size + 2
        return {"seconds": seconds, "ms_a_row": (seconds - overhead) * 1000 / (size - 1), "mb": peak}


def _import(product, name, size):
    lines = "".join(f"{name}-{n},A{n},{n % 900 + 1}.50,GBP,Parcel {n} arrived broken.\n" for n in range(size))
    (product.folder / f"{name}.csv").write_text(f"request_id,order,amount,currency,reason\n{lines}")
    began, peak = now(), 0
    command = product.spawn("import", "refund", f"{name}.csv", "--tenant", "shop", "--as", "rosa")
    while command.is_alive():
        peak = max(peak, megabytes(command.popen.pid, "VmHWM"))
        time.sleep(0.02)
    assert command.popen.returncode == 0, command.output()
    return now() - began, peak


def concurrency(rig):
    """Three times as many runs as one worker takes at once, each with a model call of a second."""
    threads = rig.sized(100)
    with installed(rig) as (product, _):
        from runner import runs

        batch, size, connections = new_name(), 3 * threads, [rig.connections()]
        runs.start_many("thinker", [(new_name(), {"batch": batch}) for _ in range(size)], tenant="shop")
        worker = product.worker("--concurrency", threads)

        def are_done():
            connections.append(rig.connections())
            return rig.value("SELECT count(*) FROM runner_run WHERE stop_reason = 'success'") == size

        until(are_done, pause=0.05)
        asked, answered = ledger.times(batch, "asked"), ledger.times(batch, "answered")
        assert len(asked) == len(answered) == size
        changes = sorted([(at, 1) for at in asked] + [(at, -1) for at in answered])
        return {
            "at_once": max(accumulate(change for _, change in changes)),
            "seconds": max(answered) - min(asked),
            "mb": megabytes(worker.popen.pid, "VmHWM"),
            "connections": max(connections) - connections[0],
        }


def demo(rig):
    """From the command to its printed address, a full inbox and a page served: with no database yet, and again."""
    figures = {}
    with Product(rig.folder) as product:
        product.command("check", SIGNOFF_HOME=str(rig.folder / "other"))  # compiles the source, as installing does
        for start in ("first_start_s", "next_start_s"):
            began = now()
            process = product.spawn("demo", "--port", product.port)
            until(lambda: "is serving at" in process.output() or not process.is_alive(), pause=0.02)  # noqa: B023
            httpx.get(f"{product.url}/login", trust_env=False).raise_for_status()
            figures[start] = now() - began
            if start == "first_start_s":
                time.sleep(2)
                figures |= idling(process.popen.pid, rig.sized(10, least=1))
            process.stop()
    return figures
