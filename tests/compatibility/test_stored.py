import json
from collections import Counter

import pytest

from tests.compatibility import dumps
from tests.support import pictures
from tests.support.fake_billing import FakeBilling

WAITS = {
    **dict.fromkeys(["half-signed", "ticket", "question", "langgraph", "agent"], "human_interrupt"),
    "timer": "timer",
    "signals": "signal",
    "approved": "switched_off",
    "doubt": "in_doubt",
    "refunded": "success",
    "finished": "success",
}
DEPOT = {
    "stops": [
        ["batch", "children"],
        ["billing", "human_interrupt"],
        ["billing", "success"],
        ["paced", "rate_limit"],
        ["paced", "success"],
        ["part", "human_interrupt"],
        ["part", "success"],
        ["part", "turn"],
        ["refund", "human_interrupt"],
        ["refund", "success"],
        ["refund", "unknown_order"],
        ["refund_policy", "human_interrupt"],
    ],
    "order": [[{"sku": "K-77", "name": "Kettle", "quantity": 2, "amount": "200.00"}], "170.00"],
    "policy": [2, "50"],
    "again_of": "unknown",
    "messages": ["Which part broke?"],
    "attachments": [pictures.PDF.decode()],
    "ledger": [["2001", "30.00"], ["2002", "0.00"], ["2002", "0.00"]],
    "reconciled": [1],
    "has_fired": False,
    "evidence": {"order": "lookup", "amount": "lookup"},
    "batch": [],
}
SUCCESSES = {"batch": 1, "billing": 2, "native": 1, "paced": 2, "part": 3, "refund": 3, "refund_policy": 1}
FINISHED_DEPOT = {
    "stops": sorted([["refund", "unknown_order"], *([graph, "success"] for graph in Counter(SUCCESSES).elements())]),
    "policy": [3, "40"],
    "messages": ["Which part broke?", "The lid."],
    "ledger": [["2001", "30.00"], ["2002", "0.00"], ["2002", "70.00"], ["2003", "25.00"]],
    "has_fired": True,
    "batch": [f"paid part {number} 1.25" for number in (1, 2, 3)],
}
NAMES = sorted({"first", "second", *(path.name.partition(".")[0] for path in dumps.FOLDER.glob("*.sql"))})


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
@pytest.mark.parametrize("name", NAMES)
def test_an_old_database_is_migrated_and_its_runs_finish(request, tmp_path, name, database):
    postgres, has_depot = database == "postgresql" and request.getfixturevalue("postgres"), name != "first"
    with FakeBilling() as billing, dumps.installation(tmp_path, postgres, has_depot and billing) as product:
        dumps.load(product, dumps.FOLDER / f"{name}.{database}.sql")
        found = json.loads(dumps.call(product, "finish"))

    assert found["before"] == WAITS
    assert found["after"] == dict.fromkeys(WAITS, "success")
    # Nothing that was done before the dump is done again.
    done = ["agent credited 7.25", "closed langgraph", "paid approved 8.00", "paid ticket 10.50"]
    refunds = [20, 1500]
    if has_depot:
        done += ["booked paced 2", "paid part 2 1.25", "paid part 3 1.25", "wrote to scheduled", "beside scheduled"]
        refunds = [20, 25, 30, 70, 1500]
        assert billing.calls == [("refund", {"order": "A-1001", "amount": 64.5})]
        assert found["depot"] == {"before": DEPOT, "after": DEPOT | FINISHED_DEPOT}
    assert sorted((tmp_path / "ledger").read_text().splitlines()) == sorted(done)
    assert (found["refunds"], found["token"]) == ([f"{amount}.00" for amount in refunds], "otto")
    assert found["posted"] == [amount * 100 for amount in refunds]  # of the first release's, by a migration
    states = found["states"]
    assert states["signals"]["log"] == ["begun", "1.10", "2.20", "3.30", "beside signals"]
    assert states["question"]["log"] == ["begun", "4.40", "beside question"]
    assert states["finished"]["log"] == ["begun", "paid finished 10.50", "beside finished"]
    assert states["finished"]["text"] == states["timer"]["text"] == "Zoë\x00 😀"
    assert (states["langgraph"]["answers"], states["agent"]["output"]) == (["Fine."], "Done.")
