"""Import, approve through the API, and be paid once: by the same commands in one process and in several."""

from collections import Counter

import pytest

from tests.support.programs import eventually

ORDERS = """order,customer,paid_at,amount,currency
A,Ann,2026-01-05 10:00:00,100.00,GBP
B,Bob,2026-01-05 11:00:00,3000.00,GBP
C,Cat,2026-01-05 12:00:00,50.00,GBP
"""
REQUESTS = """request_id,order,amount,currency,reason
same-1,A,10.00,GBP,Broken
same-2,A,10.00,GBP,Broken
large,B,2000.00,GBP,Wrong goods
half-1,C,30.00,GBP,Cancelled
half-2,C,30.00,GBP,Cancelled
too-much,A,100.01,GBP,Cancelled
no-order,Z,1.00,GBP,Cancelled
"""


@pytest.mark.parametrize("installation", ["product", "production"])
def test_a_file_of_refunds_is_approved_and_paid(request, installation):
    shop = request.getfixturevalue(installation)
    _, fiona, leo, ada = shop.members(rosa="requester", fiona="finance", leo="finance_lead", ada="admin")
    processes = [shop.serve()] if installation == "product" else [shop.serve("web"), shop.worker(), shop.worker()]
    (shop.folder / "orders.csv").write_text(ORDERS)
    (shop.folder / "requests.csv").write_text(REQUESTS)
    shop.command("load-orders", "orders.csv", "--tenant", "shop")
    importing = ("import", "refund", "requests.csv", "--tenant", "shop", "--as", "rosa")
    assert "Started 7 runs" in shop.command(*importing).stdout

    eventually(lambda: len(fiona.items("tickets", status="open")) == 5)
    for ticket in fiona.items("tickets", status="open"):
        if fiona.decide(ticket).raise_for_status().json()["status"] == "open":
            leo.decide(ticket).raise_for_status()
    eventually(lambda: len(ada.items("runs", status="done")) == 7)

    assert Counter(run["stop_reason"] for run in ada.items("runs")) == {"success": 4, "denied": 2, "unknown_order": 1}
    assert sorted(shop.query("SELECT units FROM refund_sandboxrefund")) == [(1000,), (1000,), (3000,), (200000,)]
    assert "Started 0 runs" in shop.command(*importing).stdout
    assert [process.stop() for process in processes] == [0] * len(processes)
