"""Small LangGraph graphs, and tools whose calls a harness counts."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

import runner
from runner import Rule, effect, observation, runs
from runner.hosts.langgraph import host
from runner.testing import Harness


class State(TypedDict):
    topic: str
    log: Annotated[list, operator.add]


@observation
def write(call, topic: str) -> str:
    return f"Draft on {topic}"


@effect
def email(call, text: str) -> str:
    return "sent"


@effect(approval=Rule("finance"))
def pay(call, amount: int) -> str:
    return f"paid {amount}"


def do(action):
    return runner.current().run(action)


def chain(*nodes, state=State):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)


def side_by_side(*nodes):
    builder = StateGraph(State)
    for node in nodes:
        builder.add_node(node).add_edge(START, node.__name__)
    return builder


def around(subgraph, **options):
    return StateGraph(State).add_node("inner", subgraph, **options).add_edge(START, "inner")


def started(graph, input=None, **options):
    """A harness, and its one run as far as it goes."""
    compiled = graph.compile() if isinstance(graph, StateGraph) else graph
    harness = Harness(host(compiled, name="agent", role="finance", **options))
    run = harness.start(input or {"topic": "tea"})
    harness.drain()
    return harness, run


def decide(harness, *args, **options):
    harness.decide(*args, **options)
    harness.drain()


def ticket(run, label):
    (found,) = [each for each in run.tickets if each.label == label]
    return found


def greet(state):
    return {"log": [do(email("hello"))]}


def echo(state):
    return {"log": [state["topic"]]}


def ask(state):
    interrupt("Go on?")


def resume(harness, run):
    with harness.inside():
        runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
