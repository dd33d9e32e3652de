from datetime import timedelta

import pytest
from pydantic import BaseModel

import runner
from runner import GraphError, observation, runs
from runner.engine import stops
from runner.errors import Conflict, Forbidden, Invalid, Missing, TooLarge
from runner.scenarios import Expect, Scenario, Signal
from runner.testing import Harness
from runner.testing.playing import play
from tests.runner.engine.test_branches import FORK, graph_of
from tests.support.graphs import die_once_at, doing, line, send_email, send_money

pytestmark = pytest.mark.django_db


class Parcel(BaseModel):
    weight: int


def weigh(state, ctx):
    parcel = ctx.wait("parcel", Parcel, timeout=timedelta(days=3))
    return {"log": [parcel and parcel.weight]}


def waiting(*nodes):
    harness = Harness(line(*nodes))
    run = harness.start()
    harness.drain()
    return harness, run


def test_a_run_waits_for_its_signal_and_no_other():
    harness, run = waiting(weigh)
    harness.signal(run, "letter", {"weight": 1})
    assert (run.status, run.stop_reason, run.trace[-1]) == ("waiting", "signal", "interrupt:signal")
    harness.signal(run, "parcel", {"weight": 2})
    assert run.status == "queued"
    harness.drain()
    assert (run.stop_reason, run.state.log) == ("success", [2])


def test_early_signals_are_taken_once_each_and_in_order_through_a_crash():
    def twice(state, ctx):
        weights = [ctx.wait("parcel", Parcel).weight for _ in range(2)]
        ctx.run(send_email("both came"))
        return {"log": weights}

    harness = Harness(line(twice, weigh))
    run = harness.start()
    for weight in (1, 2, 3, 4):
        harness.signal(run, "parcel", {"weight": weight})
    harness.crash(send_email, "before")
    harness.advance(timedelta())
    harness.advance(timedelta(minutes=2))
    harness.resolve("did_not_happen")
    harness.drain()
    assert run.state.log == [1, 2, 3]


@pytest.mark.parametrize(("sent_on_day", "log"), [(2, [7]), (4, [None])])
def test_the_deadline_judges_when_a_signal_came_and_not_when_a_worker_did(sent_on_day, log):
    harness, run = waiting(weigh)
    harness.skip(timedelta(days=sent_on_day))
    harness.signal(run, "parcel", {"weight": 7})
    harness.advance(timedelta(days=30))
    assert run.state.log == log


def test_a_signal_that_missed_one_deadline_is_kept_for_the_next_wait():
    harness, run = waiting(weigh, lambda state, ctx: weigh(state, ctx))
    harness.skip(timedelta(days=4))
    harness.signal(run, "parcel", {"weight": 7})
    harness.drain()
    assert run.state.log == [None, 7]


def test_a_wait_with_no_timeout_is_never_due():
    harness, run = waiting(lambda state, ctx: {"value": ctx.wait("go", bool)})
    harness.advance(timedelta(days=1000))
    assert (run.stop_reason, run.row.due_at) == ("signal", None)


@pytest.mark.parametrize("payload", [False, 0, "", {}])
def test_an_empty_payload_is_delivered_as_given(payload):
    harness, run = waiting(lambda state, ctx: {"log": [ctx.wait("go", type(payload))]})
    harness.signal(run, "go", payload)
    harness.drain()
    assert [(value, type(value)) for value in run.state.log] == [(payload, type(payload))]


def test_a_signal_that_comes_while_the_node_unwinds_is_not_lost(monkeypatch):
    park = stops.park

    def signal_first(*args):
        harness.signal(run, "parcel", {"weight": 5})
        return park(*args)

    monkeypatch.setattr(stops, "park", signal_first)
    harness = Harness(line(weigh))
    run = harness.start()
    harness.drain()
    assert run.state.log == [5]


def test_a_crash_before_parking_keeps_the_first_deadline(monkeypatch):
    die_once_at(monkeypatch, "park")
    _, run = waiting(weigh)
    assert run.row.due_at == run.row.calls.get().deadline


def test_two_branches_that_wait_for_one_name_get_a_signal_each():
    harness = Harness(graph_of(FORK, a=weigh, b=weigh))
    run = harness.start()
    harness.drain()
    harness.signal(run, "parcel", {"weight": 1})
    harness.drain()
    assert run.stop_reason == "signal"
    harness.signal(run, "parcel", {"weight": 2})
    harness.drain()
    assert run.state.log == [1, 2, "join"]


def test_a_run_that_waits_for_a_person_too_says_so():
    harness = Harness(graph_of(FORK, a=weigh, b=doing(lambda: send_money(10))))
    run = harness.start()
    harness.drain()
    assert run.stop_reason == "human_interrupt"
    harness.decide()
    harness.drain()
    assert (run.stop_reason, len(harness.calls(send_money))) == ("signal", 1)


def test_a_payload_that_does_not_fit_is_refused_or_if_early_passed_over():
    harness = Harness(line(weigh))
    run = harness.start()
    harness.signal(run, "parcel", {"weight": "heavy"})
    harness.drain()
    assert (run.stop_reason, run.row.alerts.get().kind) == ("signal", "bad_signal")
    with pytest.raises(Invalid, match="colour: Unknown field"):
        harness.signal(run, "parcel", {"weight": 1, "colour": "red"})
    harness.signal(run, "parcel", {"weight": 1})
    harness.drain()
    assert run.state.log == [1]


def test_a_key_stores_a_signal_once_even_after_the_run_has_ended():
    harness, run = waiting(weigh)
    first = runs.signal(run.id, "parcel", {"weight": 1}, key="a")
    harness.drain()
    again = runs.signal(run.id, "parcel", {"weight": 1}, key="a")
    assert (again.pk, first.is_repeat, again.is_repeat) == (first.pk, False, True)
    with pytest.raises(Conflict, match="another payload"):
        runs.signal(run.id, "parcel", {"weight": 2}, key="a")
    with pytest.raises(Conflict, match="is done"):
        runs.signal(run.id, "parcel", {"weight": 2}, key="b")


def test_bad_signals_and_senders_are_refused(cast):
    harness, run = waiting(weigh)
    for error, name, payload, by in [
        (Invalid, "two words", None, None),
        (TooLarge, "other", "x" * 1_000_001, None),
        (TooLarge, "other", "é" * 500_001, None),
        (Missing, "other", None, harness.member("requester")),
        (Missing, "other", None, cast.otto),
        (Forbidden, "other", None, harness.member("admin")),
    ]:
        with pytest.raises(error):
            runs.signal(run.id, name, payload, by=by)
    assert not run.row.signals.exists()


def test_a_fork_ends_at_a_wait():
    harness, run = waiting(weigh)
    fork = runs.fork(run.id, by=harness.member("operator"))
    harness.drain()
    assert type(fork).objects.get(pk=fork.pk).stop_reason == "dry_run"
    (would,) = fork.trace.get(kind="graph").detail["would"]
    assert (would["args"], would["verdict"]) == ({"signal": "parcel"}, "")  # no policy was asked


def test_a_scenario_can_send_a_signal():
    script = [Expect(stop_reason="signal"), Signal("parcel", {"weight": 3}), Expect(state={"log": [3]})]
    assert play(line(weigh), Scenario("returned", script=script)) == []


def test_current_is_the_node_s_context_and_nobody_else_s():
    @observation(retries=0)
    def peek(call) -> str:
        return runner.current().tenant

    _, run = waiting(lambda state, ctx: {"value": runner.current() is ctx}, doing(peek))
    assert run.state.value is True
    assert "works only inside a node" in run.error
    with pytest.raises(GraphError):
        runner.current()
