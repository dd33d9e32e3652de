import json
import re
import sys
from types import ModuleType

import httpx

from runner.testing import Harness
from tests.support import programs
from tests.support.manual import examples, output, terminal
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


def test_the_curl_examples_and_the_webhook_receiver_work_against_the_demo(product):
    port = str(programs.free_port())
    setting = examples("webhooks.md", "sh")[0].replace("9000", port).replace("_SHOP", "_DEMO")
    (product.folder / "receiver.py").write_text(examples("webhooks.md", "python")[0].replace("9000", port))
    secret, address = output(terminal(product, f"{setting}printenv SECRET SIGNOFF_WEBHOOK_DEMO")).splitlines()
    receiver = product.spawn("receiver", program="receiver.py", SECRET=secret).wait_for("Listening")
    product.serve("demo", SIGNOFF_WEBHOOK_DEMO=address)
    fiona, overseer = product.members("demo", fiona="finance", overseer="operator")

    refund = json.loads(output(terminal(product, examples("reference.md", "sh")[0].replace("curl", "curl -s"))))
    assert overseer.wait_for(refund["id"], "waiting", "done")["stop_reason"] == "human_interrupt"

    agent = terminal(product, "".join(examples("other-agents.md", "sh")))
    programs.eventually(lambda: overseer.items("runs", graph="approval", status="waiting") or not agent.is_alive())
    assert agent.is_alive(), agent.output()
    (run,) = overseer.items("runs", graph="approval")
    fiona.decide(*fiona.items("tickets", run=run["id"])).raise_for_status()
    printed = output(agent)
    assert json.loads(printed[printed.index("{") :]) == json.loads(examples("other-agents.md", "json")[0])
    receiver.wait_for(f"run.paused {run['id']} human_interrupt").wait_for(f"run.ended {run['id']} success")


def test_the_guide_leads_from_an_empty_folder_to_a_payment_and_passing_tests(new_product):
    product = new_product
    for name, code in zip(["expenses.py", "test_expenses.py"], examples("guide.md", "python"), strict=True):
        (product.folder / name).write_text(code)
    add_people, serve, start, test = examples("guide.md", "sh")
    output(terminal(product, add_people))
    terminal(product, serve).wait_for("is serving at")
    assert json.loads(output(terminal(product, start)))["graph"] == "expense"

    with httpx.Client(base_url=product.url, trust_env=False, follow_redirects=True) as browser:

        def submit(path, page, **fields):
            hidden = reversed(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page))  # the first of each wins
            browser.post(path, data=dict(hidden) | fields).raise_for_status()

        submit("/login", browser.get("/login").text, username="fiona", password="try-it-out")
        path = programs.eventually(lambda: re.search(r"/tickets/[\w-]+", browser.get("/inbox").text))[0]
        page = browser.get(path).text
        assert ">Repay Sam £84.20</button>" in page
        submit(f"{path}/decision", page, decision="approve")
        programs.eventually(lambda: "Paid to Sam" in browser.get(path).text)

    assert "Ran 3 tests" in output(terminal(product, test))
    command, _, shown = examples("guide.md", "console")[0].removeprefix("$ ").partition("\n")
    assert output(terminal(product, command)) == shown
