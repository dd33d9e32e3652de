import pytest

from runner import people
from tests.support.shop import ask, drain, open_ticket, paid


def post(client, ticket, **body):
    return client.post(
        f"tickets/{ticket.pk}/decision", {"decision": "approve", "resume_token": ticket.resume_token} | body
    )


def test_a_ticket_shows_its_exact_action_and_approving_it_pays(api):
    run, fiona = ask(), api("fiona")
    ask("1")
    (shown,) = fiona.get("tickets", {"status": "open", "run": run.pk}).json()["items"]
    assert shown["action"] == {"tool": "issue_refund", "args": {"order": "1001", "amount": "64.50", "currency": "GBP"}}
    assert (shown["run"], shown["role"], len(shown["digest"])) == (str(run.pk), "finance", 64)

    response = post(fiona, open_ticket(run), resume_token=shown["resume_token"])
    drain()
    assert (response.status_code, response.json()["status"], response.json()["decided_by"]) == (
        200,
        "approved",
        "fiona",
    )
    assert [str(amount) for amount in paid()] == ["64.50"]


@pytest.mark.parametrize(("name", "sees"), [("fiona", 1), ("leo", 1), ("ada", 1), ("rosa", 0), ("stranger", 0)])
def test_who_sees_a_ticket(api, name, sees):
    ticket = open_ticket(ask())
    assert len(api(name).get("tickets").json()["items"]) == sees
    assert api(name).get(f"tickets/{ticket.pk}").status_code == (200 if sees else 404)


@pytest.mark.parametrize(
    ("name", "body", "status", "code"),
    [
        ("rosa", {}, 403, "own_request"),
        ("ada", {}, 403, "wrong_role"),
        ("stranger", {}, 404, "not_found"),
        ("fiona", {"resume_token": "old"}, 409, "stale_token"),
        ("fiona", {"decision": "reject"}, 422, "invalid"),
        ("fiona", {"args": {"amount": 100}}, 422, "not_editable"),
    ],
)
def test_a_refused_decision_changes_nothing(api, cast, name, body, status, code):
    people.add_member("shop", cast.rosa.user, ["finance"])
    run = ask()
    response = post(api(name), open_ticket(run), **body)
    assert (response.status_code, response.json()["error"]) == (status, code)
    assert not open_ticket(run).signatures.exists()


def test_a_ticket_that_needs_two_stays_open_after_one(api):
    ticket = open_ticket(ask("1000"))
    first = post(api("fiona"), ticket).json()
    assert (first["status"], [signature["by"] for signature in first["signatures"]]) == ("open", ["fiona"])
    assert post(api("leo"), ticket).json()["status"] == "approved"
    assert post(api("frank"), ticket).status_code == 409
