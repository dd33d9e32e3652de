"""Any graph's effects after a restore. tests/durability/test_restore.py makes a real one."""

from datetime import timedelta

import pytest

from runner import Allow, Call, NotFound, Refused, Rule, TryLater, at_most, effect, people, runs, switches
from runner.errors import Invalid
from runner.store import clock
from runner.store.restores import HOLD
from runner.switches import restoring
from runner.testing import Harness
from tests.support.graphs import amounts, doing, line, send_email, send_money

pytestmark = pytest.mark.django_db


@effect(key_lifetime=timedelta(days=30))
def transfer(call: Call) -> str:
    return "sent"


@transfer.reconcile
def find_transfer(call: Call) -> str:
    raise NotFound


def hold(harness):
    with harness.inside():
        return restoring.hold(people.find_tenant(harness.tenant), clock.now() - timedelta(hours=1), by="a test")


def release(harness, *vouched):
    with harness.inside():
        restoring.release(people.find_tenant(harness.tenant), [run.id for run in vouched], by="a test")
    harness.advance(timedelta(minutes=1))


@pytest.mark.parametrize("action", [transfer, lambda: send_email("Hello")])
def test_an_effect_is_held_and_then_sent_only_on_an_operator_s_word(action):
    harness, tool = Harness(line(doing(action))), action().tool
    run = harness.start()
    hold(harness)
    harness.drain()
    assert run.stop_reason == "switched_off"
    release(harness)
    assert (run.stop_reason, harness.calls(tool)) == ("in_doubt", [])
    harness.resolve("did_not_happen")
    harness.drain()
    assert (run.stop_reason, len(harness.calls(tool))) == ("success", 1)


def test_an_effect_that_the_provider_shows_is_not_sent():
    harness = Harness(line(doing(transfer)))
    harness.stub(transfer, lambda call: "sent")
    run = harness.start()
    hold(harness)
    original, transfer.reconciler = transfer.reconciler, lambda call: "found"
    try:
        release(harness)
    finally:
        transfer.reconciler = original
    assert (run.state.value, harness.calls(transfer)) == ("found", [])


def test_only_runs_that_are_vouched_for_or_begin_after_the_release_go_on_as_usual():
    harness = Harness(line(doing(transfer)))
    vouched = harness.start()
    hold(harness)
    retried = harness.start()
    release(harness, vouched)
    later = harness.start()
    harness.drain()
    assert [run.stop_reason for run in (vouched, retried, later)] == ["success", "in_doubt", "success"]


def test_an_answer_or_a_voucher_from_before_a_second_restore_does_not_count():
    harness = Harness(line(doing(transfer)))
    answered = harness.start()
    hold(harness)
    release(harness)
    harness.resolve("did_not_happen")
    vouched = harness.start()
    hold(harness)
    with harness.inside():
        restoring.release(people.find_tenant(harness.tenant), [vouched.id], by="a test")
    hold(harness)
    release(harness)
    assert (answered.stop_reason, vouched.stop_reason, harness.calls(transfer)) == ("in_doubt", "in_doubt", [])


def test_a_resend_is_held_too():
    harness = Harness(line(doing(transfer)))
    harness.stub(transfer, lambda call: 1 / 0)
    run = harness.start()
    harness.drain()
    sends = len(harness.calls(transfer))
    hold(harness)
    harness.advance(timedelta(minutes=10))
    assert (run.stop_reason, len(harness.calls(transfer))) == ("switched_off", sends)


def test_an_approval_that_had_paid_nothing_is_asked_for_again():
    def busy(call, **_):
        raise TryLater("Busy.", after=timedelta(hours=1))

    harness = Harness(line(doing(lambda: send_money(10))))
    harness.stub(send_money, busy)
    run = harness.start()
    harness.drain()
    harness.decide()
    harness.drain()
    assert hold(harness) == 1
    release(harness)
    harness.advance(timedelta(hours=2))
    assert (len(run.tickets), len(harness.calls(send_money))) == (1, 1)


@pytest.mark.parametrize("error", [TryLater, Refused])
def test_so_is_one_whose_payment_had_failed_its_run(error):
    def fail(call, **_):
        raise error("No.")

    harness = Harness(line(doing(lambda: send_money(10))))
    harness.stub(send_money, fail)
    run = harness.start()
    harness.drain()
    harness.decide(args={"amount": 8})
    while run.status != "failed":
        harness.advance(timedelta(minutes=1))
    sends = len(harness.calls(send_money))
    hold(harness)
    release(harness, run)
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert ([ticket.amount for ticket in run.tickets], len(harness.calls(send_money))) == ([8], sends)


def approve_and_pay(state, ctx):
    ctx.approve(send_money(100))
    ctx.run(send_money(100))


@pytest.mark.parametrize("node", [doing(lambda: send_money(100)), approve_and_pay])
def test_a_lowered_approval_is_asked_for_again_as_lowered(node):
    harness = Harness(line(node))
    run = harness.start()
    harness.drain()
    harness.decide(args={"amount": 80})
    for _ in range(2):
        hold(harness)
        release(harness, run)
        assert ([ticket.args["amount"] for ticket in run.tickets], amounts(harness)) == (["80"], [])
        harness.decide()
    harness.drain()
    assert (run.stop_reason, amounts(harness)) == ("success", [80])


def test_a_lowered_approval_is_asked_for_again_even_if_the_rule_would_let_it_pass():
    def rule(call, amount):
        return Rule("finance", editable={"amount": at_most}) if amount > 90 else Allow()

    @effect(approval=rule)
    def tip(call: Call, amount: int) -> None: ...

    harness = Harness(line(doing(lambda: tip(100))))
    run = harness.start()
    harness.drain()
    harness.decide(args={"amount": 80})
    hold(harness)
    release(harness, run)
    assert [ticket.args["amount"] for ticket in run.tickets] == [80]
    harness.decide()
    harness.drain()
    assert amounts(harness, tip) == [80]


def test_no_operator_s_switch_lifts_the_hold():
    harness = Harness(line(doing(transfer)))
    hold(harness)
    with pytest.raises(Invalid, match="signoff restored release"):
        switches.turn_on(harness.tenant, HOLD, by=harness.member("operator"))
