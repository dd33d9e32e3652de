import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.support.programs import eventually

pytestmark = pytest.mark.usefixtures("workers")


def ticket_of(cluster, run):
    return eventually(lambda: cluster.fiona.items("tickets", run=run.id))[0]


def test_of_ten_decisions_at_once_one_wins_and_nine_are_told_who_did(cluster, stage):
    reviewers = cluster.product.members(**{f"reviewer{number}": "finance" for number in range(10)})
    run = stage(ask_within=600)
    ticket = ticket_of(cluster, run)
    with ThreadPoolExecutor(10) as pool:
        won, *lost = sorted(pool.map(lambda api: api.decide(ticket), reviewers), key=lambda reply: reply.status_code)
    assert [reply.json()["message"] for reply in lost] == [
        f"This was already approved by {won.json()['decided_by']}."
    ] * 9
    run.assert_did_everything_once()


def test_decisions_around_their_deadlines_each_leave_one_final_state(cluster, stage):
    def decide_at(offset):
        run = stage(ask_within=2)
        ticket = ticket_of(cluster, run)
        time.sleep(max(0, datetime.fromisoformat(ticket["expires_at"]).timestamp() + offset - time.time()))
        return cluster.fiona.decide(ticket).status_code, run.ends()["stop_reason"], run.ledger().count("pay")

    with ThreadPoolExecutor(8) as pool:
        endings = set(pool.map(decide_at, [-1, -0.1, -0.04, -0.02, -0.01, -0.005, 0, 0.3]))
    assert endings <= {(200, "success", 1), (409, "expired", 0)}


@pytest.mark.parametrize("place", ["node", "rule"])  # in a rule, it holds the run's row as well as its lease
def test_a_worker_frozen_past_its_lease_can_write_nothing_when_thawed(cluster, stage, place):
    run = stage(hold=place)
    frozen = run.holder()
    os.kill(frozen, signal.SIGSTOP)
    run.assert_did_everything_once()
    trace = run.trace()
    run.go()
    os.kill(frozen, signal.SIGCONT)
    os.kill(frozen, signal.SIGTERM)  # it exits once its run has let go
    eventually(lambda: frozen not in cluster.workers())
    run.assert_did_everything_once()
    assert (run.trace(), trace.count("resume:worker_lost") > 0) == (trace, True)


def test_a_live_worker_keeps_a_slow_node_for_many_leases(cluster, stage):
    run = stage(hold="node")
    run.holder()
    stage(sleep=cluster.lease * 2).ends()
    assert cluster.rosa.run(run.id)["status"] == "running"
    run.go()
    run.assert_did_everything_once()
    assert "resume:worker_lost" not in run.trace()


def test_cancelling_during_a_node_empties_the_inbox_and_starts_no_effect(cluster, stage):
    paying, asking = stage(hold="node"), stage(hold="sibling", fork=True, ask_within=600)
    ticket_of(cluster, asking)
    holders = {paying.holder(), asking.holder()}
    for run in (paying, asking):
        cluster.otto.post(f"runs/{run.id}/cancel").raise_for_status()
        run.go()
    stage(sleep=0.5).ends()
    assert holders <= set(cluster.workers())
    assert [run.ledger().count("pay") for run in (paying, asking)] == [0, 0]
    assert ticket_of(cluster, asking)["status"] == "cancelled"


def test_a_decision_on_one_branch_while_another_runs_is_not_lost(cluster, stage):
    run = stage(hold="sibling", fork=True, ask_within=600)
    run.holder()
    cluster.approve(run.id)
    assert cluster.rosa.run(run.id)["status"] == "running"
    run.go()
    run.assert_did_everything_once()
