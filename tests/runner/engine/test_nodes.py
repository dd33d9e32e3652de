import sys
from contextlib import suppress
from datetime import timedelta

import pytest
from pydantic import BaseModel

from runner import END, START, End, Graph, Refused, registry, runs
from runner.engine import driver
from runner.testing import Harness
from tests.support.graphs import Scratch, ask_model, line, send_email, send_money

pytestmark = pytest.mark.django_db


def drained(graph, input=None):
    harness = Harness(graph)
    run = harness.start(input)
    harness.drain()
    return harness, run


@pytest.mark.parametrize(("count", "reason", "log"), [(1, "success", ["a", "b"]), (0, "nothing_to_do", ["a"])])
def test_a_conditional_edge_chooses_the_route(count, reason, log):
    graph = Graph("choice", Scratch)
    graph.add_node("a", lambda state, ctx: {"log": ["a"]})
    graph.add_node("b", lambda state, ctx: {"log": ["b"]})
    graph.add_edge(START, "a")
    graph.add_conditional_edges("a", lambda state: state.count > 0, {True: "b", False: End("nothing_to_do")})
    graph.add_edge("b", END)
    _, run = drained(graph, {"count": count})
    assert (run.status, run.stop_reason, run.state.log) == ("done", reason, log)


def test_a_condition_with_no_route_fails_the_run():
    graph = Graph("choice", Scratch)
    graph.add_node("a", lambda state, ctx: {})
    graph.add_edge(START, "a")
    graph.add_conditional_edges("a", lambda state: "lost", {"found": END})
    assert "The condition after `a` gave 'lost', but its routes are 'found'" in drained(graph)[1].error


@pytest.mark.parametrize(
    ("node", "error"),
    [
        (lambda state, ctx: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda state, ctx: sys.exit(3), "SystemExit: 3"),
        (lambda state, ctx: {"cuont": 1}, "returned `cuont`, which is not a field"),
        (lambda state, ctx: {"count": "many"}, "count: Input should be a valid integer"),
        (lambda state, ctx: {"log": "text"}, "`append` takes a list"),
        (lambda state, ctx: {"value": object()}, "Unable to serialize"),
        (lambda state, ctx: state, "Return a dict"),
        (lambda state, ctx: ctx.run(send_email), "is not one"),
        (lambda state, ctx: send_email("hello") and {}, "built send_email(text='hello') and never ran it"),
        (lambda state, ctx: ctx.approve(send_email("hello")), "has no rule to ask by"),
        (lambda state, ctx: int("\0"), "invalid literal"),
    ],
)
def test_a_node_s_mistake_fails_the_run_and_names_the_cause(node, error):
    _, run = drained(line(node))
    assert (run.status, run.stop_reason) == ("failed", "error")
    assert error in run.error
    assert run.row.alerts.count() == 1


def test_except_exception_does_not_swallow_a_pause():
    def node(state, ctx):
        with suppress(Exception):
            ctx.run(send_money(10))

    assert drained(line(node))[1].stop_reason == "human_interrupt"


def test_a_node_that_swallows_a_pause_can_neither_call_nor_commit():
    def node(state, ctx):
        for action in (send_money(10), send_email("paid!"), ask_model("why")):
            with suppress(BaseException):
                ctx.run(action)
        return {"count": 1}

    harness, run = drained(line(node))
    assert (run.stop_reason, run.state.count, len(run.tickets)) == ("human_interrupt", 0, 1)
    assert harness.calls(send_email) == harness.calls(ask_model) == []


def test_a_timer_holds_no_worker_and_the_clock_is_journalled():
    def node(state, ctx):
        before = ctx.now()
        ctx.sleep(timedelta(days=3))
        return {"count": (ctx.now() - before).days}

    harness, run = drained(line(node))
    harness.advance(timedelta(days=2, hours=23))
    assert (run.status, run.stop_reason) == ("waiting", "timer")
    harness.advance(timedelta(hours=1))
    assert (run.stop_reason, run.state.count) == ("success", 3)


def test_a_long_run_gives_others_a_turn_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(driver, "SLICE_SECONDS", -1)
    _, run = drained(line(lambda state, ctx: {"log": [1]}, lambda state, ctx: {"log": [2]}))
    assert (run.state.log, run.trace.count("resume:time_slice")) == ([1, 2], 1)


def wait(state, ctx):
    ctx.sleep(timedelta(hours=1))


def test_a_stored_field_that_the_code_no_longer_knows_holds_the_run():
    class Renamed(BaseModel):
        total: int = 0

    harness, run = drained(line(wait), {"count": 5})
    original, harness.graph = harness.graph, line(wait, state=Renamed)
    harness.advance(timedelta(hours=1))
    assert (run.status, run.stop_reason) == ("held", "diverged")
    assert "has no state field `count`" in run.error

    harness.graph = original
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert (run.stop_reason, run.state.count) == ("success", 5)


def test_a_run_keeps_its_version_and_waits_for_a_worker_that_has_it():
    harness, run = drained(line(wait, lambda state, ctx: {"value": "one"}))
    first, harness.graph = harness.graph, line(wait, lambda state, ctx: {"value": "two"}, version=2)
    del registry._registered["line", 1]
    harness.advance(timedelta(hours=1))
    assert (run.status, run.stop_reason) == ("held", "version_missing")

    registry.register(first)
    harness.drain()
    assert (run.stop_reason, run.state.value) == ("success", "one")
    assert runs.start("line", {}, tenant=harness.tenant).version == 2


def test_an_effect_that_is_approved_and_then_only_built_again_fails_the_node():
    def pay(state, ctx):
        if ctx.approve(send_money(100)):
            send_money(100)

    harness, run = drained(line(pay))
    harness.decide()
    harness.drain()
    assert (run.status, "never ran it" in run.error) == ("failed", True)


def test_resuming_tries_again_every_call_in_the_exception_group_that_ended_the_run():
    refusals = [Refused("No model."), Refused("No model.")]

    def once_refused(call, prompt):
        if refusals:
            raise refusals.pop()
        return "done"

    def ask_both(state, ctx):
        errors = []
        for prompt in ("Why?", "How?"):
            try:
                ctx.run(ask_model(prompt))
            except Refused as error:
                errors.append(error)
        if errors:
            raise ExceptionGroup("The model failed.", errors)

    harness = Harness(line(ask_both))
    harness.stub(ask_model, once_refused)
    run = harness.start()
    harness.drain()
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert run.stop_reason == "success"


def test_a_node_may_drop_duplicates_of_an_effect_that_it_runs():
    def tell(state, ctx):
        return {"log": [ctx.run(email) for email in dict.fromkeys(map(send_email, "aba"))]}

    run = drained(line(tell))[1]
    assert (run.status, run.state.log) == ("done", ["sent a", "sent b"])
