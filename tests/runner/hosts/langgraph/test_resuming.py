import pytest
from langgraph.errors import NodeError

import runner
from runner import Refused, effect, runs
from runner.hosts.langgraph import host
from runner.testing import Harness
from tests.runner.hosts.langgraph.kit import around, chain, do, echo, email, greet, resume, side_by_side, started

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("how", ["subgraph", "handler"])
def test_a_failure_that_was_made_good_another_way_stands_on_a_resume(how):
    sends = []

    @effect
    def card(call) -> None:
        sends.append(call.key)
        if len(sends) == 1:
            raise Refused("No.")

    def charge(state):
        do(card())

    def outer(state):
        try:
            chain(charge).compile().invoke(state)
        except Refused:
            do(email("cheque"))
            raise

    def handler(state, error: NodeError):
        do(email("cheque"))
        raise error.error

    harness, run = started(chain(outer) if how == "subgraph" else around(charge, error_handler=handler))
    resume(harness, run)
    assert (run.stop_reason, len(sends), len(harness.calls(email))) == ("error", 1, 1)


def test_a_failed_branch_is_resumed_without_its_finished_sibling():
    entered, faults = [], [ValueError("no")]

    def steady(state):
        entered.append("steady")

    def broken(state):
        if faults:
            raise faults.pop()

    harness, run = started(side_by_side(steady, broken))
    assert (run.status, run.error) == ("failed", "ValueError: no")
    resume(harness, run)
    assert (run.stop_reason, entered) == ("success", ["steady"])


def test_a_failed_router_is_asked_again_and_not_taken_for_the_end():
    faults = [ValueError("no")]

    def route(state):
        if faults:
            raise faults.pop()
        return "echo"

    harness, run = started(chain(greet).add_node(echo).add_conditional_edges("greet", route))
    resume(harness, run)
    assert (run.state.log, len(harness.calls(email))) == (["sent", "tea"], 1)


def test_one_resume_tries_every_failed_task_again():
    refusals = [runner.Refused("No."), runner.Refused("No.")]

    def once_refused(call, text):
        if refusals:
            raise refusals.pop()
        return text

    def first(state):
        return {"log": [do(email("first"))]}

    def second(state):
        return {"log": [do(email("second"))]}

    harness = Harness(host(side_by_side(first, second).compile(), name="agent", role="finance"))
    harness.stub(email, once_refused)
    run = harness.start({"topic": "tea"})
    harness.drain()
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert (run.stop_reason, len(harness.calls(email))) == ("success", 4)
