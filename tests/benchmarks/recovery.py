"""How quickly work goes on after a fault, at the default lease.

python -m tests.benchmarks.recovery
"""

import os
import random
import signal
import statistics
import tempfile
import time
from pathlib import Path

from tests.durability.cluster import Cluster
from tests.durability.conftest import Staged
from tests.support.programs import eventually

LEASE, TRIALS = 10, 10


def takeover(cluster, number):
    """From the signal to the run's next effect, made by another worker."""
    run = Staged(cluster.rosa, cluster.folder, hold="node")
    victim = run.holder()
    time.sleep(random.uniform(0, LEASE / 3))  # anywhere between two renewals
    began = time.monotonic()
    os.kill(victim, number)
    eventually(lambda: "pay" in run.ledger(), pause=0.005)
    seconds = time.monotonic() - began
    eventually(lambda: victim not in cluster.workers())
    return seconds


def approval_without_redis(cluster):
    """For the decision to be answered while Redis hangs."""
    run = Staged(cluster.rosa, cluster.folder, ask_within=600)
    (ticket,) = eventually(lambda: cluster.fiona.items("tickets", run=run.id))
    cluster.redis.freeze()
    began = time.monotonic()
    cluster.fiona.decide(ticket).raise_for_status()
    seconds = time.monotonic() - began
    cluster.redis.thaw()
    run.assert_did_everything_once()
    return seconds


def main():
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), lease=LEASE, fsync=True) as cluster:
        cluster.start_workers()
        for name, trial in {
            "SIGKILL to the next effect": lambda: takeover(cluster, signal.SIGKILL),
            "SIGTERM to the next effect, the node stuck": lambda: takeover(cluster, signal.SIGTERM),
            "an approval saved while Redis hangs": lambda: approval_without_redis(cluster),
        }.items():
            seconds = [trial() for _ in range(TRIALS)]
            print(f"{name}: median {statistics.median(seconds):.2f} s, most {max(seconds):.2f} s", flush=True)


if __name__ == "__main__":
    main()
