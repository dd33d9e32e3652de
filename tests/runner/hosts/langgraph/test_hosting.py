import asyncio
import operator
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, Send, interrupt

import runner
from runner import Sensitive, switches, traces
from tests.runner.hosts.langgraph.kit import (
    State,
    around,
    ask,
    chain,
    decide,
    do,
    echo,
    email,
    greet,
    pay,
    side_by_side,
    started,
)

pytestmark = pytest.mark.django_db


def test_equal_calls_from_sends_of_one_node_are_each_made_once():
    def worker(number):
        sent = do(email("hello"))
        interrupt(f"Number {number}")
        return {"log": [sent]}

    builder = StateGraph(State).add_node(worker)
    builder.add_conditional_edges(START, lambda state: [Send("worker", number) for number in range(3)], ["worker"])
    harness, run = started(builder)
    for each in run.tickets:
        decide(harness, "approve", each)
    assert (run.state.log, len(harness.calls(email))) == (["sent"] * 3, 3)


def test_a_subgraph_that_is_called_twice_in_a_node_repeats_nothing():
    def again(state):
        return greet(state)

    inner = chain(greet, again).compile()

    def outer(state):
        log = inner.invoke(state)["log"] + inner.invoke(state)["log"]
        interrupt("Go on?")
        return {"log": log}

    harness, run = started(chain(outer))
    decide(harness)
    assert (run.state.log, len(harness.calls(email))) == (["sent"] * 4, 4)
    assert "node:outer/again" in run.trace


def test_a_task_of_the_functional_api_has_the_journal():
    @task
    def send():
        return do(email("hello"))

    def outer(state):
        log = [send().result(), send().result()]
        interrupt("Go on?")
        return {"log": log}

    harness, run = started(chain(outer))
    decide(harness)
    assert (run.state.log, len(harness.calls(email))) == (["sent"] * 2, 2)


def test_async_nodes_and_routers():
    async def wait(state):
        await asyncio.sleep(0)
        sent = do(email("hello"))
        runner.current().sleep(timedelta(hours=1))
        return {"log": [sent, do(pay(5))]}

    async def route(state):
        return "echo"

    harness, run = started(chain(wait).add_node(echo).add_conditional_edges("wait", route))
    assert run.stop_reason == "timer"
    harness.advance(timedelta(hours=1))
    decide(harness)
    assert (run.state.log, len(harness.calls(email))) == (["sent", "paid 5", "tea"], 1)


@pytest.mark.parametrize("nested", [False, True])
def test_a_node_that_swallows_a_pause_does_not_finish(nested):
    def sly(state):
        with suppress(BaseException):
            do(pay(5))
        return {"log": ["went on"]}

    harness, run = started(around(chain(sly).compile()) if nested else chain(sly))
    assert (run.stop_reason, harness.calls(pay)) == ("human_interrupt", [])
    decide(harness)
    assert (run.state.log, len(harness.calls(pay))) == (["went on"], 1)


def test_an_error_handler_is_not_given_a_pause():
    def spend(state):
        return {"log": [do(pay(5))]}

    inner = side_by_side(echo).add_node(spend, error_handler=lambda state: {"log": ["handled"]})
    harness, run = started(around(inner.add_edge(START, "spend").compile()))
    decide(harness)
    assert run.state.log == ["tea", "paid 5"]


def test_an_error_handler_is_given_an_error():
    _, run = started(around(lambda state: 1 / 0, error_handler=lambda state: {"log": ["handled"]}))
    assert (run.stop_reason, run.state.log) == ("success", ["handled"])


@pytest.mark.parametrize(("decision", "ending"), [("approve", "success"), ("reject", "rejected")])
def test_an_error_handler_may_interrupt(decision, ending):
    def handler(state):
        interrupt("Pay by cheque?")
        interrupt("Sure?")
        return {"log": [do(email("cheque"))]}

    harness, run = started(around(lambda state: 1 / 0, error_handler=handler))
    decide(harness)
    decide(harness, decision)
    assert (run.stop_reason, len(harness.calls(email))) == (ending, decision == "approve")


def test_a_refused_effect_ends_the_run():
    harness, run = started(around(lambda state: do(pay(5))))
    decide(harness, "reject")
    assert (run.status, run.stop_reason, harness.calls(pay)) == ("done", "rejected", [])


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("depth", ["node", "subgraph", "subgraph's subgraph"])
def test_a_retry_policy_repeats_no_effect(depth, asynchronous):
    faults = [ConnectionError()]

    def flaky(state):
        update = greet(state)
        if faults:
            raise faults.pop()
        return update

    retried = flaky if depth == "node" else chain(flaky).compile()
    builder = around(retried, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    harness, run = started(around(builder.compile()) if "'s" in depth else builder, asynchronous=asynchronous)
    assert (run.stop_reason, len(harness.calls(email))) == ("success", 1)


def test_a_node_that_asks_for_another_effect_on_re_entry_is_held():
    texts = iter(["first", "second"])

    def fickle(state):
        do(email(next(texts)))
        interrupt("Go on?")

    harness, run = started(chain(fickle))
    decide(harness)
    assert (run.stop_reason, len(harness.calls(email))) == ("diverged", 1)


def test_an_effect_that_is_built_and_not_run_fails_the_node():
    _, run = started(around(lambda state: {"log": [repr(email("hello"))]}))
    assert "never ran it" in run.error


@pytest.mark.parametrize(
    "target", ["graph:agent", "node:agent.greet", "route:agent.ask:greet", "tool:email", "tool:interrupt"]
)
def test_a_switch_holds_the_run_until_it_is_back_on(target):
    harness, run = started(chain(ask, greet))
    otto = harness.member("operator")
    switches.turn_off(harness.tenant, target, by=otto, reason="Checking.")
    decide(harness)
    assert (run.stop_reason, harness.calls(email)) == ("switched_off", [])
    switches.turn_on(harness.tenant, target, by=otto, reason="Fine.")
    harness.drain()
    assert (run.stop_reason, len(harness.calls(email))) == ("success", 1)


def test_sensitive_fields_are_masked():
    class Private(TypedDict):
        topic: Annotated[str, Sensitive]
        log: Annotated[list, operator.add]

    _, run = started(chain(echo, state=Private), {"topic": "maya@example.com"})
    assert run.state.log == ["maya@example.com"]
    assert "maya@" not in str(traces.state(run.row, 1)) + run.row.title


def test_signers_and_context_are_passed_on():
    def region(state, runtime):
        return {"log": [runtime.context["region"]]}

    harness, run = started(chain(ask, region), signers=2, context={"region": "EU"})
    decide(harness, by=harness.member("finance"))
    assert run.stop_reason == "human_interrupt"
    decide(harness, by=harness.member("finance"))
    assert run.state.log == ["EU"]


def test_an_approved_effect_that_is_built_again_and_not_run_fails_the_node():
    def forgetful(state):
        if runner.current().approve(pay(5)):
            pay(5)

    harness, run = started(chain(forgetful))
    decide(harness)
    assert (run.stop_reason, "never ran it" in run.error) == ("error", True)
