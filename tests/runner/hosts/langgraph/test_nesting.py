"""Of the errors within one node, LangGraph passes on one, and the node may catch that."""

import asyncio
import itertools
import threading
from datetime import timedelta

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, interrupt

from runner import effect
from tests.runner.hosts.langgraph.kit import around, chain, decide, do, email, pay, side_by_side, started

pytestmark = pytest.mark.django_db


class Chat(MessagesState):
    chat: list


def calling(refund, key="messages"):
    """A `ToolNode` that is asked for refunds of 1 and 2."""
    calls = [{"name": refund.__name__, "args": {"amount": each}, "id": f"call-{each}"} for each in (1, 2)]
    builder = StateGraph(Chat).add_node("model", lambda state: {key: [AIMessage("", tool_calls=calls)]})
    builder.add_node("tools", ToolNode([tool(refund, description="Refund.")], messages_key=key))
    return builder.add_edge(START, "model").add_edge("model", "tools")


@effect(key_lifetime=timedelta(hours=24))
def wire(call) -> str:
    if call.attempt < 3:
        raise TimeoutError
    return "wired"


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize("how", ["subgraph", "task", "fallback", "another task"])
def test_a_node_that_catches_an_interrupt_from_within_still_waits(how, decision):
    def review(state):
        return {"log": [interrupt("Pay?")["comment"]]}

    def by_cheque(state):
        do(email("cheque"))

    def outer(state):
        if how == "fallback":
            return chain(review).compile().with_fallbacks([chain(by_cheque).compile()]).invoke(state)
        try:
            return chain(review).compile().invoke(state) if how == "subgraph" else task(review)(state).result()
        except Exception:
            return task(by_cheque)(state).result() if how == "another task" else by_cheque(state)

    harness, run = started(chain(outer))
    decide(harness, decision, comment="seen")
    assert (run.state.log, harness.calls(email)) == (["seen"] if decision == "approve" else [], [])


def test_a_node_that_gathers_a_pause_as_a_result_still_waits():
    async def charge(state):
        return {"log": [do(pay(1))]}

    async def outer(state):
        (result,) = await asyncio.gather(chain(charge).compile().ainvoke(state), return_exceptions=True)
        return result if isinstance(result, dict) else {"log": [do(email("cheque"))]}

    harness, run = started(chain(outer))
    decide(harness)
    assert (run.state.log, harness.calls(email)) == (["paid 1"], [])


def test_a_subgraph_s_branches_open_their_effects_tickets_side_by_side():
    both = threading.Barrier(2, timeout=10)

    def small(state):
        both.wait()
        do(pay(10))

    def large(state):
        both.wait()
        do(pay(900))

    harness, run = started(around(side_by_side(small, large).compile()))
    for each in run.tickets:
        harness.decide(ticket=each)
    harness.drain()
    assert (run.stop_reason, len(harness.calls(pay))) == ("success", 2)


def test_one_tool_call_s_interrupt_does_not_hide_another_s_lost_answer():
    both = threading.Barrier(2, timeout=10)  # or the interrupt could cancel the other call before it began

    def refund(amount: int):
        both.wait()
        return interrupt("Pay?") if amount == 1 else do(wire())

    harness, run = started(calling(refund), {"messages": "Refund both."})
    harness.advance(timedelta(minutes=5))
    decide(harness, "reject")
    assert (run.stop_reason, run.row.calls.get(tool="wire").status) == ("rejected", "done")


@pytest.mark.parametrize(("key", "asynchronous"), [("messages", False), ("messages", True), ("chat", False)])
def test_tool_calls_that_start_their_tasks_in_another_order_each_pay_once(key, asynchronous):
    done = {1: threading.Event(), 2: threading.Event()}

    @task
    def send(amount):
        return do(email(str(amount)))

    def refund(amount: int):
        interrupt(f"Pay {amount}?")
        if done[amount].is_set():  # whichever was approved first now comes second
            assert done[3 - amount].wait(10)
        send(amount).result()
        done[amount].set()

    harness, run = started(calling(refund, key), {"messages": "Refund both."}, asynchronous=asynchronous)
    decide(harness)
    decide(harness)
    assert (run.stop_reason, sorted(call["text"] for call in harness.calls(email))) == ("success", ["1", "2"])


def test_a_refusal_that_cuts_a_branch_short_leaves_no_ticket_and_no_unknown_call_unseen():
    entries = []

    async def asks(state):
        entries.append(state)
        await asyncio.sleep(0)
        do(pay(1))

    def slow_the_second_time(action):
        async def node(state):
            await asyncio.sleep(60 if len(entries) > 1 else 0)
            do(action())

        return node

    builder = side_by_side(asks)
    for name, action in {"wires": wire, "pays": lambda: pay(2)}.items():
        builder.add_node(name, slow_the_second_time(action)).add_edge(START, name)
    harness, run = started(around(builder.compile()))
    decide(harness, "reject", next(each for each in run.tickets if each.args == {"amount": 1}))
    assert (run.stop_reason, run.tickets, run.row.calls.get(tool="wire").status) == ("rejected", [], "in_doubt")


def test_a_node_s_retry_does_not_repeat_its_finished_task():
    errors = [ConnectionError()]

    @task
    def flaky():
        if errors:
            raise errors.pop()

    def node(state):
        task(lambda: do(email("once")))().result()
        flaky().result()

    harness, run = started(around(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False)))
    assert (run.stop_reason, len(harness.calls(email))) == ("success", 1)


@pytest.mark.parametrize("nested", [False, True])
def test_an_interrupt_that_is_turned_into_an_error_does_not_reach_the_error_handler(nested):
    def review(state):
        try:
            return {"log": [interrupt("Pay?")["comment"]]}
        except Exception as error:
            raise RuntimeError("The review failed.") from error

    builder = around(review, error_handler=lambda state: {"log": [do(email("cheque"))]})
    harness, run = started(around(builder.compile()) if nested else builder)
    assert harness.calls(email) == []
    decide(harness, comment="seen")
    assert run.state.log == ["seen"]


def test_a_branch_that_outlives_its_cancellation_does_not_cost_the_run_its_worker():
    begun, left = threading.Event(), threading.Event()

    def asks(state):
        assert begun.wait(10)
        do(pay(1))

    def lingers(state):  # in a thread, which cannot be cancelled
        begun.set()
        assert left.wait(10)
        do(email("late"))

    async def outer(state):
        try:
            await side_by_side(asks, lingers).compile().ainvoke(state)
        finally:
            left.set()

    harness, run = started(chain(outer))
    decide(harness)
    assert (run.stop_reason, len(harness.calls(email)), "resume:worker_lost" in run.trace) == ("success", 1, False)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_task_s_interrupt_in_a_subgraph_is_one_ticket(asynchronous):
    def review(state):
        return {"log": [task(lambda: interrupt("Pay?")["comment"])().result()]}

    harness, run = started(around(chain(review).compile()), asynchronous=asynchronous)
    decide(harness, comment="seen")
    assert (run.stop_reason, run.state.log) == ("success", ["seen"])


@pytest.mark.parametrize(("way", "ending"), [("retry_policy", "success"), ("error_handler", "success"), ("", "error")])
def test_a_node_s_timeout_is_an_error_like_any_other(way, ending):
    entries = []

    async def slow_at_first(state):
        entries.append(state)
        await asyncio.sleep(60 if len(entries) == 1 else 0)

    ways = {
        "retry_policy": RetryPolicy(initial_interval=0, jitter=False, max_attempts=99),
        "error_handler": lambda state: None,
    }
    _, run = started(around(slow_at_first, timeout=0.2, **({way: ways[way]} if way else {})))
    assert (run.stop_reason, "NodeTimeoutError" in run.error) == (ending, not way)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("action", [lambda: email("once"), lambda: pay(1)])
def test_a_node_s_retry_may_start_an_unfinished_task_beside_itself(action, asynchronous):
    errors, entries, twins = [ConnectionError()], itertools.count(), threading.Barrier(2, timeout=10)

    @task
    def slow():
        if next(entries) < 2:
            twins.wait()
        do(action())

    def node(state):
        future = slow()
        if errors:
            raise errors.pop()
        future.result()

    retry = RetryPolicy(initial_interval=0, jitter=False)
    harness, run = started(around(node, retry_policy=retry), asynchronous=asynchronous)
    if run.tickets:
        decide(harness)
    assert (run.stop_reason, len(harness.calls(action().tool))) == ("success", 1)


def test_an_effect_that_a_finished_task_was_given_is_not_taken_for_one_that_was_never_run():
    def node(state):
        task(do)(email("once")).result()
        interrupt("Go on?")

    harness, run = started(chain(node))
    decide(harness)
    assert (run.stop_reason, len(harness.calls(email))) == ("success", 1)
