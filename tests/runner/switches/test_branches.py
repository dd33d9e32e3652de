"""Switches and fallbacks, where a run has several branches."""

from itertools import pairwise

import pytest

from runner import END, START, Graph, registry, runs, switches
from runner.testing import Harness
from tests.support.graphs import Scratch

pytestmark = pytest.mark.django_db


def branching(*paths, version=1):
    """Each path leads from START to END. A node called `wait` waits for the signal `go`."""

    def visit(name):
        def node(state, ctx):
            if name == "wait":
                ctx.wait("go", int)
            return {"log": [name]}

        return node

    graph = Graph("branching", Scratch, version=version)
    for name in dict.fromkeys(name for path in paths for name in path.split()):
        graph.add_node(name, visit(name))
    for edge in dict.fromkeys(edge for path in paths for edge in pairwise([START, *path.split(), END])):
        graph.add_edge(*edge)
    return graph


def with_fallback(graph, source, target):
    graph.add_node("manual", lambda state, ctx: {"log": ["manual"]})
    graph.add_edge("manual", END)
    graph.add_fallback(source, target, "manual")
    return graph


def off(harness, target):
    switches.turn_off(harness.tenant, target, by="a test", reason="It is failing.")


def started(graph):
    harness = Harness(graph)
    run = harness.start()
    harness.drain()
    return harness, run


def go(harness, run):
    harness.signal(run, "go", 1)
    harness.drain()


def test_a_join_is_held_by_a_route_that_was_taken_some_steps_before():
    harness, run = started(branching("a pay", "b c wait pay"))
    off(harness, "route:branching.a:pay")
    go(harness, run)
    assert (run.stop_reason, run.state.log) == ("switched_off", ["a", "b", "c", "wait"])
    with harness.inside():
        switches.turn_on(harness.tenant, "route:branching.a:pay", by="a test")
    harness.drain()
    assert run.state.log == ["a", "b", "c", "wait", "pay"]


def test_such_a_route_is_held_though_it_has_a_fallback_which_may_have_run_since():
    graph = with_fallback(branching("a pay", "b c wait pay"), "a", "pay")
    graph.add_edge("b", "manual")
    harness, run = started(graph)
    off(harness, "route:branching.a:pay")
    go(harness, run)
    assert (run.stop_reason, run.state.log) == ("switched_off", ["a", "b", "c", "manual", "wait"])


def test_a_switch_on_a_finished_branch_does_not_hold_its_sibling():
    harness, run = started(branching("mail", "wait pay"))
    off(harness, "node:branching.mail")
    off(harness, "route:branching.START:mail")
    go(harness, run)
    assert (run.status, run.state.log) == ("done", ["mail", "wait", "pay"])


def test_a_fork_that_falls_back_keeps_the_join_that_was_waiting():
    harness, run = started(with_fallback(branching("a join", "b c d join"), "c", "d"))
    off(harness, "route:branching.c:d")
    with harness.inside():
        fork = runs.fork(run.id, by=harness.member("operator"), step=2)
    harness.drain()
    fork.refresh_from_db()
    assert runs.state(fork)["log"] == ["a", "b", "c", "join", "manual"]


def test_an_upgraded_run_falls_back_though_a_node_that_it_passed_is_gone(monkeypatch):
    harness = Harness(branching("a c", "old d"))
    off(harness, "route:branching.a:c")
    run = harness.start()
    harness.drain()
    harness.graph = with_fallback(branching("a c", "new d", version=2), "a", "c")
    harness.graph.upgrade(from_version=1)(dict)
    monkeypatch.setattr(registry, "_registered", {})
    with harness.inside():
        runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert (run.status, run.state.log) == ("done", ["a", "old", "manual", "d"])
