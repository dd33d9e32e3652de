"""How quickly work goes on after a fault, at the default lease. It has servers of its own, since it harms them."""

import os
import random
import signal
import time

from tests.durability.cluster import Cluster
from tests.durability.conftest import Staged
from tests.support.programs import eventually

LEASE, TRIALS = 10, 5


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


def recovery(rig):
    trials = range(rig.sized(TRIALS, least=1))
    with Cluster(rig.folder, lease=LEASE, fsync=True) as cluster:
        cluster.start_workers()
        return {
            "after_sigkill_s": [takeover(cluster, signal.SIGKILL) for _ in trials],
            "after_sigterm_s": [takeover(cluster, signal.SIGTERM) for _ in trials],
            "approval_while_redis_hangs_s": [approval_without_redis(cluster) for _ in trials],
        }
