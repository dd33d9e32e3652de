import threading

import pytest
from pydantic import model_validator

from runner import END, START, End, Graph, Refused, runs
from runner.testing import Harness
from tests.support.graphs import Scratch, amounts, ask_model, doing, send_email, send_money

pytestmark = pytest.mark.django_db


def noting(name):
    return lambda state, ctx: {"log": [name]}


def graph_of(edges, state=Scratch, **nodes):
    graph = Graph("branches", state)
    for name in dict.fromkeys(name for edge in edges for name in edge if name not in (START, END)):
        graph.add_node(name, nodes.get(name, noting(name)))
    for edge in edges:
        graph.add_edge(*edge)
    return graph


def drained(graph):
    harness = Harness(graph)
    run = harness.start()
    harness.drain()
    return harness, run


FORK = [(START, "a"), (START, "b"), ("a", "join"), ("b", "join"), ("join", END)]


def test_a_join_runs_once_after_its_longest_branch():
    edges = [
        (START, "short"),
        (START, "long"),
        ("short", "join"),
        ("long", "longer"),
        ("longer", "join"),
        ("join", END),
    ]
    assert drained(graph_of(edges))[1].state.log == ["short", "long", "longer", "join"]


def test_a_join_inside_a_loop_runs_once_a_round():
    graph = graph_of([(START, "fork"), ("fork", "a"), ("fork", "b"), ("a", "join"), ("b", "c"), ("c", "join")])
    graph.add_conditional_edges("join", lambda state: len(state.log) < 10, {True: "fork", False: END})
    assert drained(graph)[1].state.log == ["fork", "a", "b", "c", "join"] * 2


def test_two_writes_to_a_field_with_no_reducer_fail():
    _, run = drained(graph_of(FORK, a=lambda state, ctx: {"count": 1}, b=lambda state, ctx: {"count": 2}))
    assert "Nodes `a` and `b` both wrote `count`" in run.error


@pytest.mark.parametrize("mistake", [{"value": "also written"}, {"count": 9}, {"count": "many"}])
def test_updates_that_could_not_be_merged_or_routed_are_made_again_on_a_resume(mistake):
    updates = iter([mistake, {"count": 1}])
    edges = [(START, "a"), (START, "b"), ("a", END)]
    graph = graph_of(edges, a=doing(lambda: send_email("Hello")), b=lambda state, ctx: next(updates))
    graph.add_conditional_edges("b", lambda state: state.count, {1: END})
    harness, run = drained(graph)
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert (run.status, run.state.value, len(harness.calls(send_email))) == ("done", "sent Hello", 1)


def test_branches_may_write_fields_that_are_valid_only_together():
    class Counted(Scratch):
        @model_validator(mode="after")
        def _counts_its_log(self):
            assert self.count == len(self.log)
            return self

    edges = [(START, "a"), (START, "b"), ("a", END), ("b", END)]
    assert drained(graph_of(edges, Counted, b=lambda state, ctx: {"count": 1}))[1].stop_reason == "success"


def test_a_finished_branch_is_not_run_again_because_its_sibling_failed():
    visits, divisors = [], iter([0, 1])
    a, b = lambda state, ctx: visits.append("a") or {"log": ["a"]}, lambda state, ctx: {"log": [1 // next(divisors)]}
    harness, run = drained(graph_of(FORK, a=a, b=b))
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert (run.state.log, visits) == (["a", 1, "join"], ["a"])


def test_one_resume_tries_every_failed_branch_again():
    refusals = [Refused("No mail."), Refused("No model.")]

    def once_refused(call, **args):
        if refusals:
            raise refusals.pop(0)
        return "done"

    a, b = (
        lambda state, ctx: {"log": [ctx.run(send_email("Hello"))]},
        lambda state, ctx: {"log": [ctx.run(ask_model("Why?"))]},
    )
    harness = Harness(graph_of(FORK, a=a, b=b))
    harness.stub(send_email, once_refused)
    harness.stub(ask_model, once_refused)
    run = harness.start()
    harness.drain()
    error = run.error
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert run.state.log == ["done", "done", "join"]
    assert ("No mail." in error, "No model." in error) == (True, True)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_of_two_open_tickets_only_the_approved_one_is_paid(order):
    harness, run = drained(graph_of(FORK, a=doing(lambda: send_money(10)), b=doing(lambda: send_money(900))))
    answers = list(zip(["approve", "reject"], run.tickets, strict=True))
    for index in order:
        harness.decide(*answers[index])
        harness.drain()
    assert (amounts(harness), run.stop_reason) == ([10], "rejected")


def test_a_decision_made_while_a_sibling_is_running_is_not_lost():
    def decide_meanwhile(state, ctx):
        assert run.status == "running"
        harness.decide()

    harness = Harness(graph_of(FORK, a=doing(lambda: send_money(10)), b=decide_meanwhile))
    run = harness.start()
    harness.drain()
    assert (run.stop_reason, amounts(harness)) == ("success", [10])


@pytest.mark.django_db(transaction=True)
def test_branches_run_at_the_same_time_and_merge_in_the_order_declared():
    b_is_running = threading.Event()

    def a(state, ctx):
        return {"log": ["a", b_is_running.wait(60)]}

    _, run = drained(graph_of(FORK, a=a, b=lambda state, ctx: b_is_running.set() or {"log": ["b"]}))
    assert run.state.log == ["a", True, "b", "join"]


@pytest.mark.parametrize("back_to", [["draft"], ["draft", "check"]])
def test_a_join_that_may_loop_back_to_its_branches_still_waits_for_them(back_to):
    graph = graph_of([(START, "check"), (START, "plan"), ("plan", "draft"), ("draft", "send"), ("check", "send")])
    graph.add_conditional_edges("send", lambda state: END, [*back_to, END])
    *before, last = drained(graph)[1].state.log
    assert (sorted(before), last) == (["check", "draft", "plan"], "send")


def test_a_refusal_does_not_hide_a_sibling_s_alert():
    graph = graph_of([(START, "a"), (START, "b"), ("b", END)], b=doing(lambda: send_money(10)))
    graph.add_edge("a", End("payment_failed", alert=True))
    harness, run = drained(graph)
    harness.decide("reject")
    harness.drain()
    assert (run.stop_reason, run.row.alerts.count()) == ("payment_failed", 1)
