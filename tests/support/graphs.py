"""Small graphs for the engine's tests."""

from datetime import timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel

from runner import END, START, Call, Graph, Rule, append, at_most, effect, observation
from runner.engine import stops
from runner.testing.harness import Crash


class Scratch(BaseModel):
    log: Annotated[list[Any], append] = []
    value: Any = None
    count: int = 0


def line(*nodes, state=Scratch, name="line", **options):
    """A graph that visits `nodes` in turn. Lambdas are called n0, n1..."""
    graph = Graph(name, state, **options)
    names = [f"n{index}" if node.__name__ == "<lambda>" else node.__name__ for index, node in enumerate(nodes)]
    for node_name, node in zip(names, nodes, strict=True):
        graph.add_node(node_name, node)
    for source, target in pairwise([START, *names, END]):
        graph.add_edge(source, target)
    return graph


def doing(action):
    """A node that runs `action()` and keeps its result."""

    def act(state, ctx):
        return {"value": ctx.run(action())}

    return act


@observation(retries=2)
def ask_model(call: Call, prompt: str) -> str:
    return f"answer to {prompt}"


@effect(retries=2)
def send_email(call: Call, text: str) -> str:
    return f"sent {text}"


@effect(approval=Rule("finance", expires_in=timedelta(days=1), editable={"amount": at_most}))
def send_money(call: Call, amount: Decimal, to: str = "maya") -> str:
    return f"paid {amount}"


def amounts(harness, tool=send_money):
    return [call["amount"] for call in harness.calls(tool)]


def die_once_at(monkeypatch, stop):
    """Kill the next worker just before it parks or halts its run."""
    original = getattr(stops, stop)

    def die(*_):
        monkeypatch.setattr(stops, stop, original)
        raise Crash

    monkeypatch.setattr(stops, stop, die)
