"""Refunds go through while workers are killed and frozen, and Redis and PostgreSQL crash.

    python -m tests.durability.soak [--refunds 1000] [--faults 100] [--provider keys] [--concurrency 4] [--seed 1]

Everything is counted from the providers' ledgers. The exit code is 1 if any guarantee was broken.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
from tqdm import tqdm

from tests.durability.cluster import Cluster
from tests.support.programs import eventually

FAULTS = ["kill"] * 9 + ["freeze"] * 4 + ["terminate", "lose a reply"] * 2 + ["crash Redis", "crash PostgreSQL"] * 2
ONE_REJECTED_IN = 10
BROKEN = ("paid twice", "paid without approval", "approved but not paid", "recorded model calls repeated", "runs stuck")

RESUMES = "SELECT run_id::text, name FROM runner_traceentry WHERE kind = 'resume'"
RECORDED = """
SELECT run_id::text, extract(epoch FROM ended_at)::float FROM runner_call WHERE tool = 'ask_model' AND status = 'done'
"""


class Soak:
    def __init__(self, cluster, refunds, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        self.names = [f"soak{seed}n{number}" for number in range(refunds)]
        self.to_reject = set(self.names[::ONE_REJECTED_IN])
        self.runs = {}  # by order
        self.approving = set()  # orders for which an approval has been sent, whether or not it arrived
        self.unapproved, self.faults, self.answered = [], Counter(), Counter()
        self.frozen, self.thaws, self.over = set(), [], threading.Event()

    def go(self, faults):
        self.cluster.add_orders(self.names)
        self.cluster.stripe.after_refund = self._check_approved
        reviewer = threading.Thread(target=self._review)
        reviewer.start()
        try:
            kinds = list(dict.fromkeys(FAULTS))  # each at least once
            kinds += self.random.choices(FAULTS, k=max(0, faults - len(kinds)))
            self.random.shuffle(kinds)
            for index, kind in enumerate(tqdm(kinds, "Faults", leave=False, disable=None)):
                for name in self.names[index :: len(kinds)]:
                    self.runs[name] = eventually(lambda name=name: _patiently(self.cluster.ask, name))
                time.sleep(self.random.uniform(0, 0.5))
                self._inflict(kind)
            for thaw in self.thaws:
                thaw.join()
            with suppress(AssertionError):  # what is left by then is counted as stuck
                eventually(lambda: _patiently(self._attend), seconds=120 + len(self.names) / 2, pause=1)
        finally:
            self.over.set()
            reviewer.join()
            self.cluster.stripe.after_refund = None
        return self._figures()

    def _inflict(self, kind):
        cluster = self.cluster
        victim = self.random.choice(eventually(lambda: sorted(set(cluster.workers()) - self.frozen)))
        if kind == "lose a reply":
            cluster.stripe.fail_next("pay_then_drop")
        elif kind.startswith("crash"):
            server = cluster.redis if kind == "crash Redis" else cluster.postgres
            server.stop()
            time.sleep(self.random.uniform(0, 1))
            server.start()
        elif kind == "freeze":
            self.frozen.add(victim)
            _signal(victim, signal.SIGSTOP)
            self.thaws.append(threading.Timer(cluster.lease * self.random.uniform(1, 3), self._thaw, [victim]))
            self.thaws[-1].start()
        else:
            _signal(victim, signal.SIGKILL if kind == "kill" else signal.SIGTERM)
        self.faults[kind] += 1

    def _thaw(self, pid):
        _signal(pid, signal.SIGCONT)
        self.frozen.discard(pid)

    def _review(self):
        while not self.over.wait(0.1):
            for ticket in _patiently(self.cluster.fiona.items, "tickets", status="open") or []:
                order = ticket["action"]["args"].get("order")
                if order in self.to_reject:
                    _patiently(self.cluster.fiona.decide, ticket, "reject", comment="No.")
                elif order in self.names:
                    self.approving.add(order)
                    _patiently(self.cluster.fiona.decide, ticket)

    def _check_approved(self, refund):
        if refund["payment_intent"].removeprefix("pi_") not in self.approving or refund["amount"] != 1000:
            self.unapproved.append(refund)

    def _attend(self):
        """Play the operator, who only ever answers for calls in doubt. True once every run is done."""
        for call in self.cluster.otto.items("calls", status="in_doubt"):
            if call["run"] in self.runs.values() and self.cluster.resolve_from_ledgers(call):
                self.answered[call["tool"]] += 1
        return set(self.runs.values()) <= {run["id"] for run in self.cluster.otto.items("runs", status="done")}

    def _figures(self):
        cluster = self.cluster
        payments = {name: len(cluster.payments(name)) for name in self.names}
        endings = {run["id"]: run["status"] for run in cluster.otto.items("runs")}
        recorded = dict(cluster.product.query(RECORDED))
        asked = [
            (run, at)
            for run in self.runs.values()
            for at, label in cluster.boundaries(run)
            if label == "before ask_model"
        ]
        resumed = Counter(name for run, name in cluster.product.query(RESUMES) if run in self.runs.values())
        return {
            "refunds": len(self.names),
            "approved": len(self.names) - len(self.to_reject),
            "paid": sum(payments.values()),
            "faults": dict(self.faults),
            "runs taken from a dead or frozen worker": resumed["worker_lost"],
            "paid twice": sum(count > 1 for count in payments.values()),
            "paid without approval": len(self.unapproved),
            "approved but not paid": sum(not count for name, count in payments.items() if name not in self.to_reject),
            "recorded model calls repeated": sum(at > recorded.get(run, at) for run, at in asked),
            "runs stuck": sum(endings[run] != "done" for run in self.runs.values()),
            "payments that needed a person": self.answered["issue_refund"],
            "model calls cut off and made again": sum(len(cluster.model_requests(name)[1:]) for name in self.names),
            "emails that needed a person": self.answered["email_customer"],
            "emailed twice": sum(len(cluster.emails(name)) > 1 for name in self.names),
        }


def _patiently(request, *args, **kwargs):
    """None while the database is away."""
    with suppress(httpx.HTTPError):
        return request(*args, **kwargs)
    return None


def _signal(pid, number):
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--refunds", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--provider", choices=["keys", "look-up", "neither"], default="keys")
    parser.add_argument("--concurrency", type=int, default=4, help="above 8, each worker pools its connections")
    parser.add_argument("--seed", type=int, default=1)
    options, began = parser.parse_args(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="signoff-soak-"))
    with Cluster(folder, fsync=True) as cluster:
        cluster.start_workers(count=3, concurrency=options.concurrency, provider=options.provider)
        figures = Soak(cluster, options.refunds, options.seed).go(options.faults)
    for name, figure in (figures | {"seconds": round(time.monotonic() - began), "logs": folder}).items():
        print(f"{name}: {figure}")
    must_be_zero = [*BROKEN, "emailed twice", *["payments that needed a person"] * (options.provider == "keys")]
    sys.exit(any(figures[name] for name in must_be_zero))


if __name__ == "__main__":
    main()
