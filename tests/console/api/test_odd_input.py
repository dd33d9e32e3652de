"""What a generator seldom reaches: an odd value in one field of a request that is otherwise right."""

import json
from urllib.parse import quote

import pytest
from django.db import transaction

from runner import people
from runner.workflows.approval.scenarios import ASKED
from tests.support.shop import ask, decide, open_ticket

TEXTS = ["", "\0", "a\ud800", "9" * 5_000, "-1", "1e999999", "NaN", "0001-01-01", "9999-12-31", "\N{SUPERSCRIPT TWO}"]
ODD = [*TEXTS, None, True, -1, 10**30, 1e308, [], ["\0"], {"\0": "\ud800"}, {"\ud800": 10**400}]
FILTERS = {
    "runs": ["cursor", "graph", "key", "thread", "order", "reference", "since", "until", "q", "status", "stop_reason"],
    "tickets": ["cursor", "run"],
    "calls": ["cursor", "run"],
}


def spoiled(body):
    for name, good in body.items():
        yield from (body | {name: odd} for odd in ODD)
        if isinstance(good, dict):
            yield from (body | {name: inner} for inner in spoiled(good))


@pytest.fixture
def answer(api, cast):
    """The status of a request by someone who has every role. What it did is undone."""
    people.add_member("shop", cast.frank.user, ["requester", "operator", "admin"])
    client = api("frank")
    client.raise_request_exception = False

    def send(method, path, body=None):
        with transaction.atomic():
            response = client.generic(method, path, json.dumps(body), "application/json")
            transaction.set_rollback(True)
        return response.status_code

    return send


def test_no_odd_field_in_a_body_is_a_server_error(answer):
    call, run = decide(ask()).calls.get(kind="effect"), ask("5")
    ticket, refund = open_ticket(run), {"order": "1001", "amount": "5", "currency": "GBP", "reason": "x"}
    signed = {"resume_token": ticket.resume_token, "comment": "x"}
    requests = [
        ("POST", "runs", {"graph": "refund", "input": refund, "key": "k", "thread": "t", "on_behalf_of": "rosa"}),
        ("POST", "runs", {"graph": "approval", "input": ASKED}),
        ("POST", f"runs/{run.pk}/fork", {"step": 1, "state": {"reason": "x", "amount": "4"}}),
        ("POST", f"runs/{run.pk}/signals/shipped", {"payload": 1, "key": "k"}),
        ("POST", f"tickets/{ticket.pk}/decision", signed | {"decision": "approve", "args": {"amount": "4"}}),
        ("POST", f"tickets/{ticket.pk}/escalation", signed),
        ("POST", f"calls/{call.pk}/resolution", {"outcome": "happened", "result": 1, "comment": "x"}),
        ("PUT", "switches/graph:refund", {"enabled": False, "reason": "x"}),
    ]
    assert [answer(*request) for request in requests] == [201, 201, 201, 201, 200, 200, 409, 200]
    sent = [(method, path, odd) for method, path, body in requests for odd in spoiled(body)]
    assert [ascii(request)[:300] for request in sent if answer(*request) >= 500] == []


def test_nor_is_one_in_an_address(answer):
    run = ask()
    paths = [f"{path}?{name}=" for path, names in FILTERS.items() for name in names]
    paths += [
        f"runs/{run.pk}/trace?cursor=",
        "runs/",
        "tickets/",
        "switches/",
        "switches/tool:",
        "switches/node:refund.",
    ]
    odd = [quote(text, errors="surrogatepass") for text in [*TEXTS, "9" * 30]]
    sent = [("GET", path + text) for path in paths for text in odd]
    sent += [("POST", f"runs/{run.pk}/signals/{text}", {}) for text in odd]
    sent += [("PUT", f"switches/tool:{text}", {"enabled": False, "reason": "x"}) for text in odd]
    assert [ascii(request)[:300] for request in sent if answer(*request) >= 500] == []
