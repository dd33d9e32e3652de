"""Signoff's graphs for the workloads, on the public surface alone."""

import time
from datetime import timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Annotated

from pydantic import BaseModel

from runner import END, START, Call, Graph, Rule, append, effect, observation
from tests.benchmarks import ledger


class Counting(BaseModel):
    batch: str
    steps: int
    done: int = 0


class Message(BaseModel):
    role: str
    content: str


class Texts(Counting):
    messages: Annotated[list[str], append] = []


class Messages(Counting):
    messages: Annotated[list[Message], append] = []


class Request(BaseModel):
    batch: str


class Refund(Request):
    done: int = 0


@observation
def add_one(call: Call, number: int) -> int:
    return number + 1


@observation
def speak(call: Call) -> str:
    return ledger.kilobyte()


@observation
def observe(call: Call, batch: str, what: str) -> None:
    ledger.mark(batch, what)


@observation
def think(call: Call, batch: str) -> None:
    ledger.mark(batch, "asked")
    time.sleep(1)
    ledger.mark(batch, "answered")


@effect(approval=Rule("finance", expires_in=timedelta(days=2)))
def pay(call: Call, batch: str, amount: Decimal) -> None:
    ledger.mark(batch, "pay")


@effect
def notify(call: Call, batch: str) -> None:
    ledger.mark(batch, "notify")


def _loop(name, model, changes):
    def step(state, ctx):
        update = {"done": state.done + 1} | changes(state, ctx)
        if update["done"] == state.steps:
            ledger.mark(state.batch, "end")
        return update

    graph = Graph(name, model, input=Counting)
    graph.add_node(step)
    graph.add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: state.done < state.steps, {True: "step", False: END})
    return graph


def _line(name, **works):
    def counted(work):
        def node(state, ctx):
            work(state.batch, ctx)
            return {"done": state.done + 1}

        return node

    graph = Graph(name, Refund, input=Request)
    for node, work in works.items():
        graph.add_node(node, counted(work))
    for source, target in pairwise([START, *works, END]):
        graph.add_edge(source, target)
    return graph


node = _loop("node", Counting, lambda state, ctx: {})
call = _loop("call", Counting, lambda state, ctx: {"done": ctx.run(add_one(number=state.done))})
texts = _loop("texts", Texts, lambda state, ctx: {"messages": [ledger.kilobyte()]})
models = _loop("models", Messages, lambda state, ctx: {"messages": [Message(role="ai", content=ledger.kilobyte())]})
observed = _loop("observed", Texts, lambda state, ctx: {"messages": [ctx.run(speak())]})
thinker = _line("thinker", think=lambda batch, ctx: ctx.run(think(batch=batch)))
six_steps = _line(
    "six_steps",
    classify=lambda batch, ctx: None,
    lookup=lambda batch, ctx: ctx.run(observe(batch=batch, what="lookup")),
    draft=lambda batch, ctx: ctx.run(observe(batch=batch, what="draft")),
    review=lambda batch, ctx: ctx.approve(pay(batch=batch, amount=Decimal(10))),
    pay=lambda batch, ctx: ctx.run(pay(batch=batch, amount=Decimal(10))),
    notify=lambda batch, ctx: ctx.run(notify(batch=batch)),
)
ALL = ("node", "call", "texts", "models", "observed", "thinker", "six_steps")
