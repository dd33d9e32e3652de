import pytest
from django.urls import reverse
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from tests.runner.hosts.langgraph.kit import State, ask, chain, decide, do, echo, greet, pay, started

pytestmark = pytest.mark.django_db


def test_a_loop_stops_at_the_step_limit():
    _, run = started(chain(echo).add_edge("echo", "echo"), max_steps=3)
    assert (run.stop_reason, run.state.log) == ("step_limit", ["tea"] * 3)


def test_a_conditional_start_and_an_undeclared_command_are_traced_as_taken(client):
    builder = StateGraph(State).add_node("jump", lambda state: Command(goto="echo")).add_node(echo).add_node(greet)
    harness, run = started(builder.add_conditional_edges(START, lambda state: "jump", ["greet", "jump", END]))
    assert run.trace == [
        "checkpoint:jump",
        "node:jump",
        "checkpoint:echo",
        "node:echo",
        "checkpoint:done",
        "graph:done",
    ]
    client.force_login(harness.member("operator").user)
    page = client.get(reverse("run", args=[run.id])).text
    assert "Route from jump to echo, on echo, taken" in page
    assert "Node greet<" in page


def test_a_router_may_wait_for_a_gated_effect():
    harness, run = started(chain(ask).add_node(echo).add_conditional_edges("ask", lambda _: do(pay(1)) and "echo"))
    decide(harness)
    decide(harness)
    assert (run.state.log, len(harness.calls(pay))) == (["tea"], 1)


def test_a_router_s_refused_effect_ends_the_run():
    harness, run = started(chain(echo).add_conditional_edges("echo", lambda _: do(pay(1)) and END))
    decide(harness, "reject")
    assert (run.stop_reason, harness.calls(pay)) == ("rejected", [])


def test_the_router_after_start_may_not_pause():
    _, run = started(StateGraph(State).add_node(echo).add_conditional_edges(START, lambda _: interrupt("Where?")))
    assert (run.status, run.tickets) == ("failed", [])
    assert "Call `interrupt()` in a node" in run.error
