import re

import pytest

from runner import registry
from runner.models import Run
from tests.support.fake_billing import TOKEN
from tests.support.manual import examples, load, output, terminal
from tests.support.programs import eventually
from tests.support.shop import open_ticket

WALK = "gateway.md#from-nothing-to-a-gated-tool"


@pytest.mark.integration
def test_the_manual_goes_from_an_empty_folder_to_a_gated_tool(product):
    for name, code in zip(("billing_server.py", "billing.py"), examples(WALK, "python"), strict=True):
        (product.folder / name).write_text(code)
    start, ask, collect = examples(WALK, "sh")
    terminal(product, start).wait_for("is serving at")
    (fiona,) = product.members("acme", fiona="finance")

    # The reader goes on once there is a ticket, and again once it is approved.
    first, second = ask.rstrip().rsplit("\n", 1)
    pause = "until [ -e {} ]; do sleep 0.1; done"
    agent = terminal(product, "\n".join([first, pause.format("opened"), second, pause.format("approved"), collect]))
    (ticket,) = eventually(lambda: fiona.items("tickets"))
    (product.folder / "opened").touch()
    agent.wait_for("signoff_status")
    assert not (product.folder / "bank.txt").exists()
    fiona.decide(ticket).raise_for_status()
    (product.folder / "approved").touch()

    shown = re.sub(r'run "[\w-]+"', f'run "{ticket["run"]}"', "".join(examples(WALK, "text")))
    assert output(agent).split() == shown.split()
    assert len(fiona.items("tickets")) == 1


def test_the_manual_s_rule_counts_an_order_s_refunds_together(agent_of, billing, monkeypatch):
    monkeypatch.setenv("BILLING_URL", billing.url)
    monkeypatch.setenv("BILLING_TOKEN", TOKEN)
    graph = load(monkeypatch, "billing", *examples("gateway.md#declaring-a-gateway", "python")).graph
    graph.wait = 0
    registry.register(graph)

    minus, first, second = (agent_of("rosa").call("refund", order="A-1001", amount=each) for each in (-50, 12, 9.5))

    assert minus.text.endswith("The amount must be more than 0.")
    assert (first["isError"], billing.made("refund")) == (False, [{"order": "A-1001", "amount": 12}])
    assert open_ticket(Run.objects.get(pk=second.run)).editable == ["amount"]
