from runner.testing import Harness
from tests.support.fake_model import FakeModel, Reply
from tests.support.manual import examples, load


def test_the_manual_s_agent_refunds_once_through_a_crash(db, monkeypatch):
    refund = "refund", {"order": "7", "amount": "100.00", "currency": "GBP"}
    with FakeModel(Reply("", calls=[("find_order", {"order": "7"})]), Reply("", calls=[refund]), "Done.") as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        module = load(monkeypatch, "support", *examples("hosting.md#pydantic-ai", "python"))
        harness = Harness(module.graph)
        run = harness.start({"prompt": "Order 7 came broken."})
        harness.drain()
        harness.crash("refund")
        harness.decide(args={"amount": "80.00"})
        harness.drain()
    assert (run.state.output, list(module.BANK.values()), len(model.requests)) == ("Done.", ["Refunded 80.00 GBP."], 3)
