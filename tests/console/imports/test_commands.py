from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from runner import END, START, Graph, registry
from runner.errors import Forbidden, Invalid
from runner.models import Run
from runner.workflows.refund.models import Order

KEYED = "request_id,order,amount,currency\n"
ORDERS = "order,customer,paid_at,amount,currency\n"


def test_a_run_s_key_is_its_request_id_and_the_uploader_is_its_requester(importing, cast):
    content = f"{KEYED}007,A,5,GBP\n1.0,A,5,GBP\n007,A,5.00,gbp\n"
    assert importing(content) == "Started 2 runs. 1 had been started before.\n"
    assert "Started 0 runs" in importing(content)
    assert set(Run.objects.values_list("key", "requester")) == {("007", cast.rosa.pk), ("1.0", cast.rosa.pk)}


def test_without_ids_identical_rows_are_two_requests_and_a_second_import_is_none(importing, workbook):
    assert "Started 3 runs" in importing("order,amount,currency\n1,5.00,GBP\n1,5.00,GBP\n2,6,GBP\n")
    saved_again = [["Order", "Currency", "Amount"], [2, "GBP", 6], [1, "gbp", 5], [1, "GBP", 5]]
    assert "Started 0 runs" in importing(workbook(A=saved_again))
    assert "Started 1 run." in importing(workbook(A=[*saved_again, [1, "GBP", 5]]))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,A,,GBP", "Amount is blank"),
        ("b,A,-5,GBP", "Amount '-5' should be greater than 0"),
        ("b,A,€5,GBP", "The amount is in €, but the currency is GBP"),
        ("b,A,$5,GBP", r"The amount is in \$, but the currency is GBP"),
        ("b,A,5.0051,GBP", "The amount 5.0051 has too many decimal places"),
        ("b,A,5,", "Currency is blank"),
        ("b,#N/A,5,GBP", "Order is the spreadsheet error"),
        ("b,1.23457E+11,5,GBP", "Order .* has lost digits"),
        ("b,A,12,50,GBP", "It has more cells than the header"),
        ("b\0c,A,5,GBP", "A key cannot hold control characters"),
        (",A,5,GBP", "Request id is blank"),
        ("a,A,6,GBP", "Request id 'a' is also on line 2, with other values"),
    ],
)
def test_a_bad_row_stops_everything_unless_it_is_skipped(importing, row, cause):
    content = f"{KEYED}a,A,5,GBP\n{row}\n"
    with pytest.raises(Invalid, match=f"line 3: {cause}"):
        importing(content)
    assert not Run.objects.exists()
    assert "Started 1 run." in importing(content, "--skip-bad-rows")


def test_an_id_that_an_earlier_file_used_otherwise_is_a_bad_row(importing):
    importing(f"{KEYED}a,A,5,GBP\n")
    with pytest.raises(Invalid, match="line 3: The key 'a' was used before"):
        importing(f"{KEYED}b,A,5,GBP\na,A,6,GBP\n")
    assert Run.objects.count() == 1


def test_only_a_requester_imports(command):
    with pytest.raises(Forbidden):
        command("import", "refund", content=f"{KEYED}a,A,5,GBP\n", flags=["--as", "fiona"])


def test_only_the_first_batch_wakes_workers(importing, monkeypatch):
    woken = []
    monkeypatch.setattr("runner.store.wakeups.after_commit", lambda run_id, **_: woken.append(run_id))
    assert "Started 501 runs" in importing("order,amount,currency\n" + "A,5,GBP\n" * 501)
    assert len(woken) == 500


class Invoice(BaseModel):
    payee: str = Field(title="Supplier")
    due: date = Field(alias="dueOn")
    amount: Decimal | None = None
    urgent: bool = False
    kind: Literal["goods", "services"] = "goods"
    tags: list[str] = []


def test_any_graph_s_input(importing, read):
    graph = Graph("invoice", Invoice)
    graph.add_node("file", lambda state, ctx: {})
    graph.add_edge(START, "file")
    graph.add_edge("file", END)
    registry.register(graph)

    content = 'Supplier;Due on;Amount;Urgent;Kind;Tags\nAcme;31.01.2025;1.200,5;Yes;Services;"a\nb"\n'
    (row,) = read(content, graph="invoice")
    assert list(row.values())[1:] == ["Acme", "2025-01-31", "1200.5", True, "services", ["a", "b"]]
    assert "Started 1 run." in importing(content, graph="invoice")
    with pytest.raises(Invalid, match="Amount is blank"):
        read("payee,due,amount\nAcme,2025-01-31,\n", graph="invoice")


def test_one_column_of_sentences(read):
    rows = read('User request\nHello, I want my money back\n"Total"\n', graph="tutorial")
    assert [row["user_request"] for row in rows] == ["Hello, I want my money back", "Total"]


def test_orders_load_once_and_what_they_paid_never_changes(loading):
    assert loading(f"{ORDERS}1,Total,2024-02-01,5,GBP\n") == "Loaded 1 order.\n"
    content = f"{ORDERS}2,Maya,2024-02-01,7,GBP\n1,Total,2024-02-01,6,GBP\n"
    with pytest.raises(Invalid, match=r"line 3: Order 1 is already loaded as £5\.00"):
        loading(content)
    assert Order.objects.count() == 1
    loading(content, "--skip-bad-rows")
    assert dict(Order.objects.values_list("number", "units")) == {"1": 500, "2": 700}


@pytest.mark.parametrize(("written", "kept"), [("Ali\u200cReza", "Ali\u200cReza"), ('"Zoë\nMüller"', "Zoë Müller")])
def test_a_customer_s_name(loading, written, kept):
    loading(f"{ORDERS}1,{written},2024-02-01,5,GBP\n")
    assert Order.objects.get().customer == kept
