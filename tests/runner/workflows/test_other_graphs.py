"""The refund tool, in a graph other than the bundled one."""

from runner.testing import Harness
from runner.workflows.refund.payments import issue_refund
from runner.workflows.refund.providers.sandbox import Sandbox
from runner.workflows.refund.state import Receipt
from tests.support.graphs import line
from tests.support.shop import add_order, paid


def test_a_run_whose_refund_failed_cannot_send_another_that_would_pass_for_failed_too(db, monkeypatch):
    def fail_once(self, call, order, amount):
        monkeypatch.undo()
        return Receipt(reference="re_1", status="failed", amount=amount)

    def insist(state, ctx):
        while ctx.run(issue_refund(order="1001", amount=50, currency="GBP")).status == "failed":
            pass

    monkeypatch.setattr(Sandbox, "refund", fail_once)
    harness = Harness(line(insist))
    add_order(tenant=harness.tenant)
    run = harness.start()
    for _ in range(3):
        harness.drain()
        for ticket in run.tickets:
            harness.decide("approve", ticket)
    harness.drain()
    assert (paid(), run.stop_reason) == ([], "denied")
