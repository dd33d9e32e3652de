"""What a newcomer gets wrong in a test is named, and never passes in silence."""

import pytest

from runner import Call, GraphError, effect
from runner.scenarios import Approve, Expect, Scenario
from runner.testing import Harness, play
from tests.support.graphs import ask_model, doing, line, send_money

pytestmark = pytest.mark.django_db


@effect
def ship(call: Call, parcel: str) -> str:
    return parcel


@ship.reconcile
def find_parcel(call: Call, parcel: str) -> str:
    return parcel


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        (
            lambda harness: harness.stub(ship, "sent"),
            r"stub of `ship` must be a function that takes `\(call, parcel\)`",
        ),
        (lambda harness: harness.stub(ship, lambda parcel: ""), r"takes `\(call, parcel\)`"),
        (lambda harness: harness.stub_reconcile(ship, lambda call: ""), r"takes `\(call, parcel\)`"),
        (lambda harness: harness.stub("ship", "sent"), "must be a function"),
        (lambda harness: harness.stub(find_parcel, print), "`find_parcel` is not a tool.*stub_reconcile"),
        (lambda harness: harness.stub("shipp", print), "no tool called 'shipp'. Did you mean `ship`?"),
        (lambda harness: harness.crash("shipp"), "no tool called 'shipp'"),
        (lambda harness: harness.calls("shipp"), "no tool called 'shipp'"),
        (lambda harness: harness.advance(60), "moves on by a timedelta, not by 60"),
    ],
)
def test_a_mistake_with_the_harness_is_named(mistake, problem):
    with pytest.raises(GraphError, match=problem):
        mistake(Harness(line(doing(lambda: ship("p")))))


def test_a_scenario_cannot_pass_by_counting_the_calls_of_a_misspelt_tool():
    scenario = Scenario("s", stubs={ship: "sent"}, script=[Expect(calls={"shipp": 0})])
    (problem,) = play(line(doing(lambda: ship("p"))), scenario)
    assert "no tool called 'shipp'" in problem


def test_a_run_that_waits_to_retry_shows_the_tool_s_error():
    graph = line(doing(lambda: ask_model("hi")))
    harness = Harness(graph)
    harness.stub(ask_model, lambda call, prompt: {}["k"])
    run = harness.start()
    harness.drain()
    assert repr(run) == "<Run: waiting, as `retry` (`ask_model`: KeyError: 'k')>"
    with pytest.raises(AssertionError, match=r"No ticket is open. The run is waiting, as `retry`.*KeyError"):
        harness.decide()
    for move in ([Approve()], []):
        script = [*move, Expect(stop_reason="success")]
        (problem,) = play(graph, Scenario("s", stubs={ask_model: KeyError("k")}, script=script))
        assert "`ask_model`: KeyError: 'k'" in problem


def test_deciding_too_soon_says_to_drain():
    harness = Harness(line(doing(lambda: send_money(1))))
    harness.start()
    with pytest.raises(AssertionError, match=r"No ticket is open. The run is queued. Call drain\(\) first"):
        harness.decide()
