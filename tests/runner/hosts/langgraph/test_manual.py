from runner.testing import Harness
from tests.runner.hosts.langgraph.kit import decide
from tests.support.manual import examples, load


def test_the_manual_s_graph_sends_one_email(db, monkeypatch, capsys):
    module = load(monkeypatch, "credit", *examples("hosting.md#langgraph", "python"))
    harness = Harness(module.graph)
    run = harness.start({"customer": "Maya", "amount": 20})
    harness.drain()
    assert [(each.label, each.customer, each.amount) for each in run.tickets] == [("Give a credit: 20", "Maya", 20)]
    decide(harness, comment="Fair.")
    assert (run.state.note, capsys.readouterr().out) == ("Fair.", "To Maya: We are looking into it.\n")
