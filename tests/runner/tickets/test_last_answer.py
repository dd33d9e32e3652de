from decimal import Decimal

import pytest

from runner import Call, Rule, at_most, effect
from runner.testing import Harness
from tests.support.graphs import amounts, line

pytestmark = pytest.mark.django_db


@effect(approval=Rule("finance", signers=2, editable={"amount": at_most}))
def pay_out(call: Call, amount: Decimal) -> str:
    return "paid"


def test_an_action_that_was_approved_then_edited_into_and_rejected_is_not_performed():
    def ask_twice(state, ctx):
        ctx.approve(pay_out(80))
        ctx.run(ctx.approve(pay_out(100)).action)

    harness = Harness(line(ask_twice))
    run = harness.start()
    harness.drain()
    harness.decide()
    harness.drain()
    harness.decide(by=harness.member("finance"), args={"amount": 80})
    harness.decide("reject")
    harness.drain()
    assert (run.stop_reason, amounts(harness, pay_out)) == ("rejected", [])
