import pytest

from runner import Allow, Rule, effect, runs
from runner.errors import Forbidden, Invalid, Missing
from runner.testing import Harness
from tests.support.graphs import doing, line, send_email
from tests.support.shop import add_order, ask, decide, drain, fresh, paid


@pytest.fixture
def origin(cast):
    add_order("1001", "5000.00")
    return decide(ask("100"))


def would(run):
    drain()
    assert (fresh(run).status, run.stop_reason, run.tickets.count()) == ("done", "dry_run", 0)
    (one,) = run.trace.get(kind="graph").detail["would"]
    return one


def test_a_fork_with_edited_state_ends_at_its_first_ticket_and_says_what_it_would_be(origin):
    one = would(runs.fork(origin.pk, by="ada", step=0, state={"amount": "2000"}))
    assert (one["kind"], one["args"]["amount"]) == ("ticket", "2000.00")
    assert one["verdict"].startswith("Needs 2 from finance.")


def test_a_fork_from_after_the_approval_inherits_none_and_pays_nothing(origin):
    step = origin.trace.get(kind="checkpoint", name="pay").step
    one = would(runs.fork(origin.pk, by="otto", step=step))
    assert (one["kind"], one["tool"], paid()) == ("effect", "issue_refund", [100])


def test_a_fork_performs_no_ungated_effect_either(db):
    harness = Harness(line(doing(lambda: send_email("x"))))
    run = harness.start()
    harness.drain()
    fork = runs.fork(run.id, by=harness.member("admin"), step=0)
    harness.drain()
    assert (fresh(fork).stop_reason, len(harness.calls(send_email))) == ("dry_run", 1)


@pytest.mark.parametrize(
    ("options", "refusal", "cause"),
    [
        ({"by": "rosa"}, Forbidden, "operators and admins"),
        ({"by": "stranger"}, Missing, "no such run"),
        ({"step": 99}, Invalid, "checkpoints are 0 to 8"),
        ({"step": 8}, Invalid, "had ended"),
        ({"state": {"amount": "-1"}}, Invalid, "greater than 0"),
        ({"state": {"amuont": "1"}}, Invalid, "not a field"),
    ],
)
def test_a_fork_that_cannot_be_made_says_why(origin, options, refusal, cause):
    with pytest.raises(refusal, match=cause):
        runs.fork(origin.pk, **{"by": "ada", "step": 0} | options)


def test_a_fork_opens_no_ticket_though_the_rule_changes_its_mind_under_the_lock(db):
    verdicts = iter([Allow(), Allow(), Allow()])

    @effect(approval=lambda call: next(verdicts, Rule("finance")))
    def pay(call) -> None: ...

    harness = Harness(line(lambda state, ctx: {"value": ctx.approve(pay()).outcome}))
    run = harness.start()
    harness.drain()
    fork = runs.fork(run.id, by=harness.member("admin"), step=0)
    harness.drain()
    assert (fresh(fork).stop_reason, fork.tickets.count()) == ("dry_run", 0)
