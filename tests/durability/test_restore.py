"""The manual's backup and restore, with real workers, and a Stripe that has forgotten its keys and would overpay."""

import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.fake_mail import FakeMail
from tests.support.fake_stripe import FakeStripe
from tests.support.manual import examples, output, terminal
from tests.support.programs import eventually

ORDERS = ["paid", "edited", "approved", "cancelled", "untouched", "lost", "late"]


@pytest.fixture
def providers(production, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(programs.postgres('pg_dump')).parent}{os.pathsep}{os.environ['PATH']}")
    with FakeStripe(refuses_over_refunds=False) as stripe, FakeMail() as mail:
        production.env |= stripe.env | mail.env
        rows = [f"{name},Ann,{datetime.now(UTC)},100.00,GBP,{name}@customer.example,pi_{name}\n" for name in ORDERS]
        header = "order,customer,paid_at,amount,currency,email,payment_id\n"
        (production.folder / "orders.csv").write_text(header + "".join(rows))
        for name in ORDERS:
            stripe.add_payment(f"pi_{name}", 10_000, "GBP")
        yield stripe, mail


def test_nothing_is_paid_or_mailed_twice_after_a_restore(production, postgres, providers):
    shop, (stripe, mail) = production, providers
    (back_up,) = examples("deploying.md#backing-up", "sh")
    restore, release = examples("deploying.md#restoring", "sh")
    cast = {"rosa": "requester", "fiona": "finance", "otto": "operator"}
    rosa, fiona, otto = shop.members(**cast)
    shop.command("provider", "stripe", "--tenant", "shop")
    shop.command("load-orders", "orders.csv", "--tenant", "shop")
    old = [shop.serve("web"), shop.worker()]

    def ask(order):
        return rosa.start(
            "refund", {"order": order, "amount": "60.00" if order == "paid" else "40.00", "currency": "GBP"}, key=order
        )

    def ticket(run):
        return eventually(lambda: fiona.items("tickets", status="open", run=run))[0]

    def approve(run, **more):
        return fiona.decide(ticket(run), **more).raise_for_status().json()

    def switch(enabled):
        otto.put("switches/tool:issue_refund", json={"enabled": enabled, "reason": "Test"}).raise_for_status()

    def ledger():
        return sorted((refund["payment_intent"][3:], refund["amount"]) for refund in stripe.refunds)

    runs = {order: ask(order) for order in ORDERS[:5]}
    switch(False)
    for order in ("approved", "cancelled"):
        approve(runs[order])
        otto.wait_for(runs[order], "held")
    for order in ("paid", "edited", "untouched"):
        ticket(runs[order])
    output(terminal(shop, back_up))

    otto.post(f"runs/{runs['cancelled']}/cancel").raise_for_status()
    switch(True)
    gone = [ask("lost"), ask("late")]
    for run in (runs["paid"], *gone):
        approve(run)
    approve(runs["edited"], args={"amount": "25.00"})
    eventually(lambda: len(otto.items("runs", status="done")) == 5)
    before = [("approved", 4000), ("edited", 2500), ("late", 4000), ("lost", 4000), ("paid", 6000)]
    assert ledger() == before
    for process in old:
        process.kill()

    stripe.forget_keys()
    shop.env["DATABASE_URL"] = postgres.new_database()
    listed = output(terminal(shop, restore))
    assert "refunds that the database does not know: 5" in listed
    assert f"£40.00  succeeded  order lost  run {gone[0]} (lost)" in listed
    shop.serve("web"), shop.worker(), shop.worker()
    assert rosa.get("runs").status_code == 401
    rosa, fiona, otto = shop.members(**cast)
    switch(True)
    retried = ask("lost")
    assert ticket(retried)["signers"] == 2
    for order in ("paid", "edited", "approved", "untouched"):
        approve(runs[order])
        assert otto.wait_for(runs[order], "held", "done")["stop_reason"] == "switched_off"
    assert ledger() == before

    output(terminal(shop, release))
    assert otto.wait_for(runs["untouched"], "done")["stop_reason"] == "success"
    eventually(lambda: len(otto.items("calls", status="in_doubt")) == 3)
    for call in otto.items("calls", status="in_doubt"):
        assert call["tool"] == "email_customer"
        (sent,) = mail.to(f"{call['args']['order']}@customer.example")
        answer = {"outcome": "happened", "result": sent["Message-ID"], "comment": "In the mail server's log."}
        otto.post(f"calls/{call['id']}/resolution", json=answer).raise_for_status()
    receipts = [otto.wait_for(runs[order], "done")["state"]["receipt"] for order in ("paid", "edited", "approved")]
    assert [receipt["amount"] for receipt in receipts] == ["60.00", "25.00", "40.00"]
    assert approve(ask("late"))["status"] == "open"  # one signature would have paid it again
    assert ticket(runs["cancelled"])  # its approval from before the backup pays nothing

    assert ledger() == [*before, ("untouched", 4000)]
    assert [len(mail.to(f"{order}@customer.example")) for order in ORDERS] == [1, 1, 1, 0, 1, 1, 1]
    shop.command("audit", "verify")
