import pytest

from runner import runs
from tests.support.graphs import doing, line
from tests.support.providers import KINDS, Bank
from tests.support.shop import drain, fresh


def test_an_operator_finds_a_call_in_doubt_and_resolves_it(api, later):
    bank = Bank(**KINDS["neither"])
    bank.before.append(TimeoutError())
    run = runs.start(line(doing(lambda: bank.pay(10))), {}, tenant="shop")
    drain()
    otto = api("otto")
    (call,) = otto.get("calls", {"status": "in_doubt"}).json()["items"]
    assert (call["run"], call["tool"], call["args"], [call["key"]]) == (
        str(run.pk),
        "pay",
        {"amount": "10"},
        bank.sends,
    )
    assert api("fiona").get("calls").status_code == 403
    assert api("stranger").get("calls").json()["items"] == []
    assert otto.post(f"runs/{run.pk}/resume").json()["error"] == "in_doubt"

    path, answer = f"calls/{call['id']}/resolution", {"outcome": "did_not_happen", "comment": "Not on the statement."}
    assert [api(name).post(path, answer).status_code for name in ("ada", "stranger", "otto")] == [403, 404, 409]
    later(minutes=2)
    assert otto.post(path, answer).json()["status"] == "pending"
    drain()
    assert (fresh(run).stop_reason, bank.sends) == ("success", [call["key"]] * 2)


@pytest.mark.parametrize("names_the_send", [True, False])
def test_an_answer_about_one_send_is_not_taken_for_an_answer_about_the_next(api, later, names_the_send):
    bank = Bank(**KINDS["neither"])
    bank.before.append(TimeoutError())
    bank.after.append(TimeoutError())
    runs.start(line(doing(lambda: bank.pay(10))), {}, tenant="shop")
    drain()
    otto = api("otto")
    (seen,) = otto.get("calls", {"status": "in_doubt"}).json()["items"]
    answer = {"outcome": "did_not_happen", "comment": "Not on the statement."}
    answer |= {"attempts": seen["attempts"]} if names_the_send else {}

    def say():
        later(minutes=2)
        response = otto.post(f"calls/{seen['id']}/resolution", answer)
        drain()
        return response.status_code, response.json().get("error") if response.status_code != 200 else None

    assert [say(), say()] == [(200, None), (409, "sent_again")]
    assert len(bank.ledger) == 1
    answer["attempts"] = seen["attempts"] + 1
    assert say() == (200, None)
