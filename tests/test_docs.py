import re
import sys
from types import ModuleType

from runner.testing import Harness
from tests.support.product import ROOT


def test_the_manual_s_graph_pays_once_through_a_crash(db, monkeypatch):
    module = ModuleType("payouts")
    monkeypatch.setitem(sys.modules, "payouts", module)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/graphs.md").read_text(), re.S)[1], vars(module))
    harness = Harness(module.graph)
    run = harness.start({"order": "7", "amount": "100"})
    harness.drain()
    harness.crash(module.send_money)
    harness.decide(args={"amount": "80"})
    harness.drain()
    assert (run.state.receipt, len(harness.calls(module.send_money))) == ("Paid 80", 1)


def test_every_link_in_the_docs_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
