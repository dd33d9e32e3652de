import pytest
from langgraph.errors import NodeError

from runner import Refused, effect, runs
from tests.runner.hosts.langgraph.kit import around, chain, do, email, started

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
    with harness.inside():
        runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert (run.stop_reason, len(sends), len(harness.calls(email))) == ("error", 1, 1)
