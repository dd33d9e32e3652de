import json
import re
import unittest

import httpx
import pytest

from console.cli import commands
from runner import Graph
from runner.testing import play
from tests.support import programs
from tests.support.manual import examples, load, output, sections, terminal
from tests.support.product import ROOT

PAGES = ["../README.md", *sorted(page.name for page in (ROOT / "docs").glob("*.md"))]


def payouts():
    places = ["graphs.md#a-fuller-graph", "testing.md#checks", "testing.md#scenarios"]
    return "".join(code for place in places for code in examples(place, "python"))


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):]+)\)", "".join(sections(page).values()))]

    def leads(page, link):
        path, _, anchor = link.partition("#")
        target = (ROOT / "docs" / page).parent / path if path else ROOT / "docs" / page
        return target.exists() and (not anchor or anchor in sections(target))

    assert [(page, link) for page, link in links if not leads(page, link)] == []
    assert {link for page, link in links if page == PAGES[0]} >= {f"docs/{page}" for page in PAGES[1:]}


def test_the_reference_has_every_command():
    listed = sections("reference.md")["commands"]
    assert [command for command in commands() if not re.search(rf"`{command}[ `]", listed)] == []


def test_the_manual_s_tests_pass(db, monkeypatch):
    load(monkeypatch, "payouts", payouts())
    tests = load(monkeypatch, "test_payouts", *examples("testing.md#the-harness", "python"))
    result = unittest.defaultTestLoader.loadTestsFromModule(tests).run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures) == (2, [], [])


def test_the_manual_s_scenario_passes_and_fails_as_shown(db, monkeypatch):
    graph = load(monkeypatch, "payouts", payouts()).graph
    (scenario,) = graph.scenarios.values()
    assert play(graph, scenario) == []

    graph = load(monkeypatch, "payouts", payouts().replace("state.amount))}", "state.amount)).upper()}")).graph
    (problem,) = play(graph, *graph.scenarios.values())
    assert examples("testing.md#the-gate", "text")[0].split() == f"FAIL {scenario.name} {problem}".split()


def test_the_manual_s_batch_and_undoing_do_as_their_scenarios_say(db, monkeypatch):
    batch = [*examples("children.md#a-batch-of-invoices", "python"), *examples("children.md#testing-a-batch", "python")]
    invoices = load(monkeypatch, "invoices", *batch)
    stock = load(monkeypatch, "stock", *examples("children.md#cancelling-and-undoing", "python"))
    graphs = invoices.graph, stock.graph
    assert [play(graph, scenario) for graph in graphs for scenario in graph.scenarios.values()] == [[], [], []]
    assert list(invoices.BANK.values()) == ["Paid 40 to Cobb", "Paid 40 to Brill", "Paid 40 to Acme"]


def test_the_manual_s_upgrade_renames_the_field(monkeypatch):
    renamed = examples("graphs.md#a-fuller-graph", "python")[0].replace("receipt", "reference")
    graph = load(monkeypatch, "payouts", renamed, *examples("graphs.md#versions", "python")).graph
    assert graph.upgraded({"order": "7", "amount": "1", "receipt": "r-1"}, 1)["reference"] == "r-1"


def test_the_manual_s_sensitive_values_are_marked(monkeypatch):
    module = load(monkeypatch, "payees", *examples("graphs.md#sensitive-values", "python"))
    assert Graph("payee", module.Payee).sensitive_fields == ["iban"]
    assert module.tokenise.signature.argument_marks.field("card")


@pytest.mark.integration
def test_the_curl_examples_and_the_webhook_receiver_work_against_the_demo(product):
    port = str(programs.free_port())
    setting = examples("reference.md#webhooks", "sh")[0].replace("9000", port).replace("_SHOP", "_DEMO")
    (product.folder / "receiver.py").write_text(examples("reference.md#events", "python")[0].replace("9000", port))
    secret, address = output(terminal(product, f"{setting}printenv SECRET SIGNOFF_WEBHOOK_DEMO")).splitlines()
    receiver = product.spawn("receiver", program="receiver.py", SECRET=secret).wait_for("Listening")
    product.serve("demo", SIGNOFF_WEBHOOK_DEMO=address)
    fiona, overseer = product.members("demo", fiona="finance", overseer="operator")

    ticket = json.loads(output(terminal(product, *examples("reference.md#http-api", "sh"))))
    assert overseer.wait_for(ticket["run"], "done")["stop_reason"] == "success"

    agent = terminal(product, "".join(examples("hosting.md#over-http", "sh")))
    programs.eventually(lambda: overseer.items("runs", graph="approval", status="waiting") or not agent.is_alive())
    assert agent.is_alive(), agent.output()
    (run,) = overseer.items("runs", graph="approval")
    fiona.decide(*fiona.items("tickets", run=run["id"])).raise_for_status()
    printed = output(agent)
    assert json.loads(printed[printed.index("{") :]) == json.loads(examples("hosting.md#over-http", "json")[0])
    receiver.wait_for(f"run.paused {run['id']} human_interrupt").wait_for(f"run.ended {run['id']} success")


@pytest.mark.integration
def test_the_readme_s_graph_goes_from_an_empty_folder_to_a_payment(new_product):
    product = new_product
    (product.folder / "expenses.py").write_text(*examples("../README.md#a-graph", "python"))
    add_people, serve, start = examples("graphs.md#a-first-run", "sh")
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
        assert re.search(r"<button(?:(?!</button>).)*>Repay: 84.20 GBP<", page, re.S)
        submit(f"{path}/decision", page, decision="approve")
        programs.eventually(lambda: "Paid to Sam" in browser.get(path).text)

    command, _, shown = examples("graphs.md#a-first-run", "console")[0].removeprefix("$ ").partition("\n")
    assert output(terminal(product, command)) == shown
