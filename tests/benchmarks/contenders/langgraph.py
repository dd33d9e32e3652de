"""LangGraph with PostgresSaver. It has no queue, so a run is a call in the process that wants it.

The modes are its durabilities `sync` and `async`; for a growing state, `delta` (DeltaChannel) and `list`, both `sync`.
"""

import operator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, TypedDict

import psycopg
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row

from tests.benchmarks import ledger
from tests.benchmarks.rig import split, two_processes


class Counting(TypedDict):
    batch: str
    steps: int
    done: int


class Listed(Counting):
    messages: Annotated[list[str], operator.add]


class Deltas(Counting):
    messages: Annotated[list[str], DeltaChannel(lambda old, writes: [*old, *(one for new in writes for one in new)])]


@contextmanager
def running(rig, mode):
    _saver(rig.database).setup()
    with two_processes() as processes:
        split(processes, _invoke, [], rig.database, mode, None)  # so that both have finished starting
        yield LangGraph(rig.database, mode, processes)


class LangGraph:
    def __init__(self, database, mode, processes):
        self.database, self.mode, self.processes = database, mode, processes

    def count(self, batch, steps):
        self._loop(Counting, self.mode, batch, steps)

    def grow(self, batch, steps):
        assert len(self._loop(Deltas if self.mode == "delta" else Listed, "sync", batch, steps)["messages"]) == steps

    def start(self, batch, names):
        split(self.processes, _invoke, names, self.database, self.mode, {"batch": batch, "done": 0})
        _refund(self.database)

    def prepare(self, names):
        pass

    def approve(self, names):
        if len(names) == 1:  # in the caller, with no hop at all
            _invoke(names, self.database, self.mode, Command(resume=True))
        else:
            split(self.processes, _invoke, names, self.database, self.mode, Command(resume=True))

    def are_done(self, names):
        return True  # `invoke` has returned, which it does after the last checkpoint is saved

    are_paused = are_done

    def _loop(self, state, durability, batch, steps):
        config = {"configurable": {"thread_id": batch}, "recursion_limit": steps + 1}
        input = {"batch": batch, "steps": steps, "done": 0}
        return _looping(self.database, state).invoke(input, config, durability=durability)


def _invoke(names, database, durability, input):
    for name in names:
        state = _refund(database).invoke(input, {"configurable": {"thread_id": name}}, durability=durability)
        assert state["done"] == (6 if isinstance(input, Command) else 3)


@cache
def _saver(database):
    return PostgresSaver(psycopg.connect(database, autocommit=True, prepare_threshold=0, row_factory=dict_row))


@cache
def _looping(database, schema):
    def step(state):
        done = state["done"] + 1
        if done == state["steps"]:
            ledger.mark(state["batch"], "end")
        return {"done": done} if schema is Counting else {"done": done, "messages": [ledger.kilobyte()]}

    graph = StateGraph(schema)
    graph.add_node(step)
    graph.add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: END if state["done"] == state["steps"] else "step")
    return graph.compile(checkpointer=_saver(database))


@cache
def _refund(database):
    def visiting(name):
        def node(state):
            if name == "review":
                assert interrupt("Pay 10?")
            if name in ledger.EFFECTS:
                ledger.mark(state["batch"], name)
            return {"done": state["done"] + 1}

        return node

    graph, last = StateGraph(Counting), START
    for name in ("classify", "lookup", "draft", "review", "pay", "notify"):
        graph.add_node(name, visiting(name))
        graph.add_edge(last, name)
        last = name
    return graph.compile(checkpointer=_saver(database))
