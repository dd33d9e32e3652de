"""The refund slice as a `StateGraph`. Payments are counted in the sandbox provider's own ledger."""

from decimal import Decimal

import pytest

from runner import switches, traces
from runner.hosts.langgraph.refund import graph
from runner.testing import Harness
from tests.runner.hosts.langgraph.kit import decide
from tests.support.shop import add_order, paid


@pytest.fixture
def harness(db):
    harness = Harness(graph)
    add_order(tenant=harness.tenant, email="maya@example.com")
    return harness


def ask(harness, order="1001"):
    run = harness.start({"order": order, "amount": "64.50", "currency": "GBP", "reason": "It arrived broken."})
    harness.drain()
    return run


def test_it_pauses_safely(harness):
    run = ask(harness)
    assert (run.status, run.stop_reason, paid()) == ("waiting", "human_interrupt", [])
    assert [(each.label, each.role) for each in run.tickets] == [("Refund £64.50", "finance")]
    decide(harness, "reject")
    assert (run.stop_reason, paid()) == ("rejected", [])


def test_resuming_repeats_no_side_effect(harness):
    run = ask(harness)
    harness.crash("issue_refund")
    decide(harness)
    assert (run.stop_reason, paid()) == ("success", [Decimal("64.50")])
    assert [len(harness.calls(tool)) for tool in ("look_up_payment", "issue_refund", "email_customer")] == [1, 1, 1]


def test_its_state_can_be_inspected_at_every_checkpoint(harness):
    run = ask(harness)
    assert (run.state.amount, run.state.intent, run.state.payment.paid) == (Decimal("64.50"), "damaged", 200)
    assert "refund policy v" in run.state.draft.text
    assert traces.state(run.row, 1)["payment"] is None
    payment = traces.state(run.row, 2)["payment"]
    assert (payment["customer"], "maya@" in payment["email"]) == ("Maya Okafor", False)


def test_its_trace_has_node_tool_policy_interrupt_and_eval_spans(harness):
    run = ask(harness)
    decide(harness)
    wanted = {"node:review", "tool:issue_refund", "policy:issue_refund", "interrupt:approval_required"}
    assert wanted | {"eval:paid_only_as_signed"} <= set(run.trace)
    assert {entry.detail["status"] for entry in run.row.trace.filter(kind="eval")} == {"pass"}


@pytest.mark.parametrize("target", ["route:refund_langgraph.review:pay", "tool:issue_refund"])
def test_one_route_or_tool_can_be_disabled(harness, target):
    run, otto = ask(harness), harness.member("operator")
    switches.turn_off(harness.tenant, target, by=otto, reason="The provider is down.")
    decide(harness)
    assert (run.stop_reason, paid()) == ("switched_off", [])
    switches.turn_on(harness.tenant, target, by=otto, reason="It is back.")
    harness.drain()
    assert (run.stop_reason, paid()) == ("success", [Decimal("64.50")])


def test_a_late_order_first_meets_a_langgraph_interrupt(harness):
    add_order("1002", tenant=harness.tenant, days_ago=400)
    run = ask(harness, "1002")
    assert [each.label for each in run.tickets] == ["Consider a refund outside the window"]
    decide(harness)
    decide(harness)
    assert (run.stop_reason, paid()) == ("success", [Decimal("64.50")])


def test_an_unknown_order_opens_no_ticket(harness):
    run = ask(harness, "9")
    assert (run.stop_reason, run.tickets) == ("unknown_order", [])
