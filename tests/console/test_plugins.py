"""Apps, as their authors meet them: files in a folder, named in SIGNOFF_APPS, under a real server."""

import re
import shutil
from contextlib import contextmanager

import httpx
import pytest

from tests.support import programs
from tests.support.manual import examples, terminal
from tests.support.visitor import PASSWORD, hidden

# The hooks that the manual only lists.
THE_REST = """
    chores = ["expenses.extras.chore"]
    commands = {"count-claims": "Count the claims"}
    audit_kinds = {"expenses": "Staff expenses"}
    audit_titles = {"expenses.booked": "Repayments put in the books"}
    import_synonyms = {"employee": "colleague, staff member"}

    def audit_details(self, action, facts):
        return [f"{facts['count']} in all"]

    def import_lookalikes(self, graph):
        from expenses.extras import PAYROLL

        return [PAYROLL] if graph == "expense" else []

    def inbox_tabs(self, member):
        return [plugins.Link("Repaid claims", reverse("expenses"))]

    def start_url(self, graph):
        return "/expenses?new" if graph == "expense" else ""

    def request_states(self, runs):
        ours = [run for run in runs if run.graph == "expense" and run.status == "done"]
        return {run.pk: plugins.RequestState("In your next pay packet", "done") for run in ours}

    def metrics(self):
        return [plugins.Gauge("expenses_repaid", "Repayments made.", ["kind"], [(["all"], self.repayments.count())])]

    def import_warnings(self, graph, member, rows):
        found = [plugins.RowWarning(row.line, f"{row.values['employee']} has left.") for row in rows]
        return found if graph == "expense" else []

    def unpaid_runs(self, runs):
        return [run for run in runs if run.graph == "expense" and run.status == "cancelled"]

    def check_restore(self, tenant):
        return plugins.RestoreFindings("unknown repayments", ["bank-7"], "Ring the bank.")

    def prefetch_reports(self, run_ids):
        from expenses.extras import noting

        return noting(run_ids)

    def add_samples(self, members):
        from runner import runs

        claim = {"employee": "Sample Sue", "amount": "5"}
        runs.start("expense", claim, tenant=members["rosa"].tenant, by="rosa", key="sample-claim")
"""
EXTRAS = """
from contextlib import contextmanager
from pathlib import Path

from pydantic import create_model

from console.imports.columns import Lookalike
from console.imports.fields import fields_of

Payslip = create_model("Payslip", employee=str, amount=int, tax=int)
PAYROLL = Lookalike(fields_of(Payslip, {}), ("employee", "amount", "tax"), "This is the payroll.")


def chore():
    Path("chore-done").touch()


@contextmanager
def noting(run_ids):
    Path("prefetched").write_text(" ".join(map(str, run_ids)))
    yield
"""
COMMAND = """
from console.management.base import SignoffCommand
from runner.models import Run


class Command(SignoffCommand):
    def handle(self, *args, **options):
        return str(Run.objects.filter(graph="expense").count())
"""


def write(product, name, text):
    path = product.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def save_examples(product, *anchors):
    write(product, "expenses/__init__.py", "")
    for anchor in anchors:
        for code in examples(f"apps.md#{anchor}", "(?:python|html)"):
            write(product, re.search(r"expenses/[\w/.]+", code)[0], code)


@contextmanager
def browser_of(product, name, password):
    with httpx.Client(base_url=product.url, trust_env=False, follow_redirects=True, timeout=60) as browser:
        form = hidden(browser.get("/login").text) | {"username": name, "password": password}
        browser.post("/login", data=form).raise_for_status()
        yield browser


def repay(asker, signer):
    run = asker.wait_for(asker.start("expense", {"employee": "Sam", "amount": "84.20"}), "waiting")["id"]
    signer.decide(*signer.items("tickets", run=run)).raise_for_status()
    assert asker.wait_for(run, "done", "failed")["stop_reason"] == "success"
    return run


@pytest.mark.integration
def test_the_manual_s_first_app_has_a_graph_a_table_and_a_page(new_product):
    product = new_product
    save_examples(product, "a-first-app")
    terminal(product, *examples("apps.md#a-first-app", "sh")).wait_for("is serving at")
    rosa, fiona = product.members(rosa="requester", fiona="finance")
    for name, role in (("rosa", "requester"), ("fiona", "finance")):
        product.command("adduser", name, "--tenant=shop", "--role", role, "--password-stdin", stdin=PASSWORD)
    repay(rosa, fiona)

    assert (product.folder / "expenses/migrations/0001_initial.py").exists()
    with browser_of(product, "fiona", PASSWORD) as browser:
        assert '<a href="/expenses">Expenses</a>' in browser.get("/inbox").text
        page = browser.get("/expenses").text
        assert '<a href="/expenses" aria-current="page">' in page
        assert re.search("Sam.*£84.20", page)
    with browser_of(product, "rosa", PASSWORD) as browser:
        assert "Expenses" not in browser.get("/runs").text
        assert browser.get("/expenses").status_code == 403
        assert rosa.start("refund", {"order": "1", "amount": "1.00", "currency": "GBP", "reason": "Broken"})


def test_an_app_is_heard_at_every_hook(product):
    shutil.rmtree(product.folder / "home")
    product.env |= {"SIGNOFF_APPS": "expenses", "SIGNOFF_METRICS_TOKEN": "m3trics"}
    save_examples(product, "a-first-app", "joining-the-consoles-pages", "importing-other-things")
    write(product, "expenses/apps.py", THE_REST)
    write(product, "expenses/extras.py", EXTRAS)
    write(product, "expenses/management/commands/count-claims.py", COMMAND)
    assert re.search(r"provider +Choose.*\n(  .*\n)* +count-claims +Count the claims", product.command("--help").stdout)
    assert not (product.folder / "home").exists()
    product.command("makemigrations", "expenses")
    server = product.serve("demo").wait_for("fiona")
    rosa, fiona = product.members("demo", rosa="requester", fiona="finance")
    assert [run["status"] for run in rosa.items("runs", graph="expense")] == ["waiting"]
    programs.eventually((product.folder / "chore-done").exists)

    with browser_of(product, "ada", "demo") as ada:
        before = ada.get("/attention").text
        assert "Repayments to book" not in before
        run = repay(rosa, fiona)
        ((reference,),) = product.query("SELECT reference FROM expenses_repayment")
        assert [found["id"] for found in rosa.items("runs", q=reference)] == [run]
        assert f"<dt>Bank reference</dt><dd>{reference}</dd>" in ada.get(f"/runs/{run}").text
        ada.get("/inbox", params={"view": "decided"}).raise_for_status()
        approved = [ticket["run"] for ticket in fiona.items("tickets", status="approved")]
        assert sorted((product.folder / "prefetched").read_text().split()) == sorted(approved)
        assert run in approved

        page = ada.get("/attention").text
        assert '<a href="/expenses">Repayments to book</a>: 1' in page
        assert "needs a person" not in page
        poll = re.search(r'hx-get="(/attention.*?)"', before)[1]
        assert ada.get(poll, headers={"HX-Request": "true"}).status_code == 200  # 204 if nothing had changed

        assert product.api("no-such-token").post("expenses/booking").status_code == 401
        assert rosa.post("expenses/booking").status_code == 403
        assert fiona.post("expenses/booking").json() == {"booked": 1}
        page = ada.get("/audit", params={"kind": "expenses"}).text
        assert all(words in page for words in ("Staff expenses", "Repayments put in the books", "1 in all"))

        assert "Repaid claims" in ada.get("/inbox").text
        assert 'expenses_repaid{kind="all"} 1' in ada.get("/metrics", headers={"Authorization": "Bearer m3trics"}).text
        with browser_of(product, "rosa", "demo") as asker:
            assert "In your next pay packet" in asker.get("/requests").text
            assert 'href="/expenses?new"' in asker.get("/runs/new").text

        form = hidden(ada.get("/import/?target=bookings").text)
        file = {"file": ("bank.csv", f"Bank reference\n{reference}\nbank-0\n")}
        preview = ada.post("/import/?target=bookings", data=form, files=file)
        assert all(words in preview.text for words in ("Load 1 booking<", "No repayment has this reference."))
        loaded = ada.post(f"{preview.url.path}/start", data=hidden(preview.text) | {"skip_bad_rows": "on"})
        assert all(words in loaded.text for words in ("Loaded 1 booking<", '"/expenses">See the bookings'))

        product.command("purge", "--tenant=demo", "--run", run)
        assert product.query("SELECT employee FROM expenses_repayment") == [("",)]
        assert reference not in ada.get(f"/runs/{run}").text
    assert "Traceback" not in server.output()

    write(product, "claims.csv", "Staff member,Amount\nKim,3.50\n")
    write(product, "payroll.csv", "Employee,Amount,Tax\nKim,3000,600\n")
    importing = ("import", "expense", "--tenant=demo", "--as=rosa")
    imported = product.command(*importing, "claims.csv")
    assert "Started 1 run." in imported.stdout
    assert "line 2: Kim has left." in imported.stderr
    assert "This is the payroll." in product.command(*importing, "payroll.csv", check=False).stderr
    assert product.command("count-claims").stdout == "3\n"
    rosa.post(f"runs/{rosa.items('runs', graph='expense')[0]['id']}/cancel").raise_for_status()
    assert "Asked again for 1 request " in product.command(*importing, "claims.csv", "--again").stdout

    product.command("restored", "hold", "--taken-at=2020-01-01T00:00Z")
    refused = product.command("restored", "release", check=False)
    assert "demo: unknown repayments: 1\n  bank-7\n" in refused.stdout
    assert "The effects of demo stay held: Ring the bank." in refused.stderr


def test_a_plain_django_app_needs_only_its_urls_and_cannot_take_the_console_s(product):
    urls = """
from django.http import HttpResponse
from django.urls import path

urlpatterns = [path(name, lambda request: HttpResponse("Hello")) for name in ("hello", "login")]
"""
    write(product, "hello/urls.py", urls)
    product.serve(SIGNOFF_APPS=" hello, console.refunds,")
    with httpx.Client(base_url=product.url, trust_env=False) as browser:
        assert browser.get("/hello").text == "Hello"
        assert "Sign in" in browser.get("/login").text


def test_a_misspelt_app_is_named(product):
    for command in ("--help", "serve"):
        refused = product.command(command, check=False, SIGNOFF_APPS="expnses")
        assert refused.returncode == 1
        assert refused.stderr == (
            "signoff: SIGNOFF_APPS holds 'expnses', which cannot be loaded as a Django app. "
            "ModuleNotFoundError: No module named 'expnses'.\n"
        )


def test_a_misspelt_chore_is_named_and_no_worker_is_left_idle(product):
    config = "class Config(plugins.SignoffApp):\n    name = 'hello'\n    chores = ['hello.tidy']\n"
    write(product, "hello/__init__.py", "")
    write(product, "hello/apps.py", f"from console import plugins\n{config}")
    refused = product.command("serve", "--port", product.port, check=False, SIGNOFF_APPS="hello")
    assert (refused.returncode, refused.stderr.startswith("signoff: The chore 'hello.tidy' cannot")) == (1, True)
