import os
import signal

import pytest
from celery import Celery

from runner.store import wakeups
from tests.support.programs import eventually

pytestmark = pytest.mark.usefixtures("workers")


@pytest.fixture(scope="module")
def orders(cluster):
    cluster.add_orders(["lost", "lagging", "forgotten", "hidden", "twins"])


def test_a_message_delivered_again_to_a_running_run_changes_nothing(cluster, stage):
    run = stage(hold="email")
    run.holder()
    with Celery(broker=cluster.redis.url, set_as_current=False) as sender, cluster.redis.client() as broker:
        for _ in range(20):
            sender.send_task(wakeups.ADVANCE, [run.id], queue=wakeups.QUEUE)
        eventually(lambda: not broker.llen(wakeups.QUEUE), what="the copies to leave")
    stage().assert_did_everything_once()
    assert run.ledger() == ["email", "model"]
    run.go()
    run.assert_did_everything_once()


def test_a_node_that_asks_emails_and_pauses_survives_a_restart_and_another_order_of_calls(cluster, stage):
    run = stage(ask_within=600)
    cluster.rosa.wait_for(run.id, "waiting")
    (thought,) = [call for call in cluster.otto.items("calls", run=run.id) if call["tool"] == "think"]
    for pid in cluster.workers():
        os.kill(pid, signal.SIGKILL)
    cluster.approve(run.id)
    run.assert_did_everything_once()
    assert run.ends()["state"]["draft"] == thought["result"]


@pytest.mark.usefixtures("orders")
@pytest.mark.parametrize(("order", "is_listed", "sends"), [("lost", True, 1), ("lagging", False, 2)])
def test_a_payment_whose_reply_is_lost_is_found_or_resent_under_its_key(cluster, monkeypatch, order, is_listed, sends):
    monkeypatch.setattr(cluster.stripe, "lists_refunds", is_listed)
    cluster.stripe.fail_next("pay_then_drop")
    before, run_id = len(cluster.stripe.sends), cluster.ask(order)
    cluster.approve(run_id)
    assert cluster.rosa.wait_for(run_id, "done", "held")["stop_reason"] == "success"
    assert (len(cluster.payments(order)), len(cluster.stripe.sends) - before) == (1, sends)


@pytest.mark.usefixtures("orders")
@pytest.mark.parametrize(
    ("order", "is_listed", "ending"), [("forgotten", True, "success"), ("hidden", False, "in_doubt")]
)
def test_25_hours_later_it_is_found_or_in_doubt_and_never_resent(cluster, monkeypatch, order, is_listed, ending):
    def die_for_a_day(refund):
        doomed = cluster.workers()
        for pid in doomed:
            os.kill(pid, signal.SIGSTOP)
        ago = "- interval '25 hours'"
        cluster.product.query(
            f"UPDATE runner_call SET first_sent_at = first_sent_at {ago}, resend_until = resend_until {ago}, "
            f"deadline = deadline {ago} WHERE id = '{refund['metadata']['signoff_key']}' RETURNING id"
        )
        monkeypatch.setattr(cluster.stripe, "honours_keys", False)
        for pid in doomed:
            os.kill(pid, signal.SIGKILL)

    monkeypatch.setattr(cluster.stripe, "after_refund", die_for_a_day)
    monkeypatch.setattr(cluster.stripe, "lists_refunds", is_listed)
    before, run_id = len(cluster.stripe.sends), cluster.ask(order)
    cluster.approve(run_id)
    assert cluster.rosa.wait_for(run_id, "done", "held")["stop_reason"] == ending
    assert (len(cluster.payments(order)), len(cluster.stripe.sends) - before) == (1, 1)


@pytest.mark.usefixtures("orders")
def test_two_real_refunds_of_one_amount_on_one_order_are_both_paid(cluster):
    twins = [cluster.ask("twins", key) for key in ("one", "other")]
    for run_id in twins:
        cluster.approve(run_id)
    assert [cluster.rosa.wait_for(run_id, "done")["stop_reason"] for run_id in twins] == ["success"] * 2
    assert len(cluster.payments("twins")) == 2
