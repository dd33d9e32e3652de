"""LangGraph takes a checkpoint whose next node is gone for a finished one."""

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from runner import runs
from runner.hosts.langgraph import host
from tests.runner.hosts.langgraph.kit import State, around, decide, do, email, pay, side_by_side, started

pytestmark = pytest.mark.django_db


def charge(state):
    return {"log": [do(pay(1))]}


def thank(state):
    return {"log": [do(email("Thanks"))]}


def by_edge(name):
    inner = StateGraph(State).add_node(name, charge).add_edge(START, name)
    return around(inner.compile()).add_node(thank).add_edge("inner", "thank")


def by_send(name):
    inner = StateGraph(State).add_node(name, charge).add_conditional_edges(START, lambda state: [Send(name, state)])
    return around(inner.compile()).add_node(thank).add_edge("inner", "thank")


def by_join(name):
    def draft(state):
        pass

    builder = side_by_side(draft).add_node(name, lambda state: None).add_edge(START, name)
    return builder.add_node(charge).add_edge("draft", "charge").add_node(thank).add_edge([name, "charge"], "thank")


@pytest.mark.parametrize("make", [by_edge, by_send, by_join])
def test_a_run_whose_pending_node_was_renamed_is_held_until_the_code_is_back(make):
    harness, run = started(make("old"))
    before, harness.graph = harness.graph, host(make("new").compile(), name="agent", role="finance")
    decide(harness)
    assert (run.stop_reason, harness.calls(email)) == ("diverged", [])
    harness.graph = before
    with harness.inside():
        runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert run.state.log == ["paid 1", "sent"]
