"""An escalation lets a higher role sign in place of the role that it came from, and of no other."""

from datetime import timedelta
from decimal import Decimal

import pytest

from runner import Call, Rule, effect, tickets
from runner.errors import Forbidden
from runner.testing import Harness
from tests.support.graphs import amounts, doing, line

pytestmark = pytest.mark.django_db
HOUR = timedelta(hours=1)


def by_size(call, amount):
    if amount >= 1000:
        return Rule("treasurer")
    return Rule("clerk", escalate_to="supervisor", escalate_after=HOUR, editable={"amount": lambda *_: True})


@effect(approval=by_size)
def transfer(call: Call, amount: Decimal) -> str:
    return "transferred"


def ask_small_then_large(state, ctx):
    ctx.approve(transfer(10))
    ctx.run(transfer(50_000))


def escalated(node, *, by_a_clerk):
    harness = Harness(line(node))
    run, supervisor = harness.start(), harness.member("supervisor")
    harness.drain()
    if by_a_clerk:
        (ticket,) = run.tickets
        tickets.escalate(ticket.pk, by=harness.member("clerk"), resume_token=ticket.resume_token, comment="Odd.")
    else:
        harness.advance(HOUR)
    return harness, run, supervisor


def test_an_escalation_that_carries_over_to_another_role_s_ticket_adds_a_signer_and_replaces_none():
    harness, run, supervisor = escalated(ask_small_then_large, by_a_clerk=True)
    harness.decide("request_changes", by=supervisor)
    harness.drain()
    harness.decide(by=supervisor)
    harness.drain()
    assert amounts(harness, transfer) == []
    harness.decide(by=harness.member("treasurer"))
    harness.drain()
    assert (run.stop_reason, amounts(harness, transfer)) == ("success", [50_000])


@pytest.mark.parametrize("by_a_clerk", [True, False])
def test_an_edit_into_another_role_s_range_needs_that_role(by_a_clerk):
    harness, _, supervisor = escalated(doing(lambda: transfer(10)), by_a_clerk=by_a_clerk)
    harness.decide(by=supervisor, args={"amount": 50_000})
    harness.drain()
    assert amounts(harness, transfer) == []
    with pytest.raises(Forbidden):
        harness.decide(by=harness.member("clerk"))
    harness.decide(by=harness.member("treasurer"))
    harness.drain()
    assert amounts(harness, transfer) == [50_000]
