from datetime import timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel, field_validator

from runner import Sensitive, traces
from runner.errors import Invalid
from runner.testing import Harness
from tests.support.graphs import line

pytestmark = pytest.mark.django_db


class Account(BaseModel):
    number: str

    @field_validator("number")
    @classmethod
    def _has_eight_digits(cls, number):
        if len(number) != 8:
            raise ValueError("needs eight digits")
        return number


def asking(model):
    heard = []
    harness = Harness(line(lambda state, ctx: heard.append(ctx.ask("Which?", model, role="support"))))
    run = harness.start()
    harness.drain()
    return harness, run, heard


@pytest.mark.parametrize("answer", [False, 0, "", {}, []])
def test_a_falsy_answer_is_delivered_as_given(answer):
    harness, _, heard = asking(type(answer))
    assert harness.decide("answer", answer=answer).status == "answered"
    harness.drain()
    assert repr(heard) == repr([answer])


def test_silence_gives_none():
    harness, _, heard = asking(Account)
    harness.advance(timedelta(days=2))
    assert heard == [None]


@pytest.mark.parametrize(
    ("model", "decision", "answer", "cause"),
    [
        (Account, "answer", {"number": "1"}, "number: needs eight digits"),
        (Account, "answer", {"number": "12345678", "pin": 1}, "pin: Unknown field"),
        (int, "answer", "many", "is not of type 'integer'"),
        (bool, "answer", None, "is not of type 'boolean'"),
        (bool, "approve", None, "must be answer"),
    ],
)
def test_an_answer_that_does_not_fit_is_refused(model, decision, answer, cause):
    harness, run, _ = asking(model)
    with pytest.raises(Invalid, match=cause):
        harness.decide(decision, answer=answer)
    assert len(run.tickets) == 1


def test_an_answer_that_only_the_node_can_fault_is_asked_for_again():
    class Local(Account):
        pass

    harness, run, heard = asking(Local)
    harness.decide("answer", answer={"number": "1"})
    harness.drain()
    assert "needs eight digits" in run.tickets[0].summary
    harness.decide("answer", answer={"number": "12345678"})
    harness.drain()
    assert heard == [Local(number="12345678")]


class Payee(BaseModel):
    name: str
    iban: Annotated[str, Sensitive]


def test_only_the_sensitive_part_of_an_answer_is_masked():
    harness = Harness(line(lambda state, ctx: {"value": ctx.ask("Who?", Payee, role="support")}))
    run = harness.start()
    harness.drain()
    harness.decide("answer", answer={"name": "Maya Okafor", "iban": "XX9912345"})
    harness.drain()
    assert traces.state(run.row)["value"] == {"name": "Maya Okafor", "iban": "[masked]"}
