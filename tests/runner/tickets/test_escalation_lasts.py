"""Sending a request back does not shake off a reviewer's escalation, however the graph asks again."""

from decimal import Decimal

import pytest

from runner import Allow, Call, NotApproved, Rule, effect, tickets
from runner.testing import Harness
from tests.support.graphs import amounts, line

pytestmark = pytest.mark.django_db


@effect(approval=lambda call, amount: Allow() if amount < 10 else Rule("clerk", escalate_to="supervisor"))
def credit(call: Call, amount: Decimal) -> str:
    return "credited"


def run_for_less(state, ctx):
    try:
        ctx.run(credit(100))
    except NotApproved:
        ctx.run(credit(9))


def ask_beside_another(state, ctx):
    ctx.approve_all([credit(100), credit(20)])
    ctx.run(credit(99))


@pytest.mark.parametrize(("node", "amount"), [(run_for_less, 9), (ask_beside_another, 99)])
def test_what_is_asked_next_still_needs_the_higher_role(node, amount):
    harness = Harness(line(node))
    run, clerk, supervisor = harness.start(), harness.member("clerk"), harness.member("supervisor")
    harness.drain()
    first = run.tickets[0]
    tickets.escalate(first.pk, by=clerk, resume_token=first.resume_token, comment="Odd.")
    for ticket in run.tickets:
        harness.decide("request_changes", ticket, by=clerk)
    harness.drain()
    for ticket in run.tickets:
        harness.decide("approve", ticket, by=clerk)
    harness.drain()
    assert amounts(harness, credit) == []
    harness.decide(by=supervisor)
    harness.drain()
    assert (run.stop_reason, amounts(harness, credit)) == ("success", [amount])
