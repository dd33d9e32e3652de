import pytest

from runner import runs, switches
from runner.errors import Forbidden, Invalid
from runner.models import Run
from runner.testing import Harness
from runner.workflows.approval import graph as module
from runner.workflows.approval.action import label
from runner.workflows.approval.graph import graph
from runner.workflows.approval.scenarios import ASKED
from tests.runner.switches.test_restoring import hold, release


@pytest.fixture
def harness(db):
    return Harness(graph)


def asked(harness, options=None, **input):
    run = harness.start(ASKED | input, **options or {})
    harness.drain()
    return run


def test_the_decision_gives_back_the_arguments_as_they_came_and_names_every_signer(harness):
    args = {"amount": 10.5, "currency": "usd", "call": None, "lines": [{"sku": "a\0b", "n": 0, "gift": False}]}
    run, signers = asked(harness, args=args, signers=2), [harness.member("finance"), harness.member("finance")]
    for signer in signers:
        harness.decide(by=signer, comment="Fine.")
    harness.drain()
    assert runs.state(run.row)["decision"] == {
        "outcome": "approved",
        "approved": True,
        "by": signers[1].name,
        "signers": [signer.name for signer in signers],
        "comment": "Fine.",
        "action": "refund_order",
        "args": args,
    }


def test_after_a_restore_the_decision_is_the_new_one_and_waits_for_the_release(harness):
    run, signer = asked(harness), harness.member("finance")
    harness.decide(comment="Before.")
    hold(harness)
    harness.drain()
    harness.decide(by=signer, comment="After.")
    harness.drain()
    assert (run.stop_reason, run.state.decision) == ("switched_off", None)
    release(harness)
    told = run.state.decision
    assert (told.approved, told.by, told.signers, told.comment) == (True, signer.name, [signer.name], "After.")


@pytest.mark.parametrize(
    ("input", "cause"),
    [
        ({"role": "admin"}, "role: 'admin' is built in"),
        ({"role": "Finance Team"}, "role: .* lower-case"),
        ({"role": "finance\n"}, "role: .* lower-case"),
        ({"action": "_"}, "action: .* starting with a letter"),
        ({"expires_in": 0}, "expires_in: Give seconds from 60"),
        ({"expires_in": 10**30}, "expires_in: Give seconds from 60"),
        ({"signers": 0}, "signers: .* greater than or equal to 1"),
        ({"args": [1]}, "args: .* dictionary"),
        ({"args": {"text": "x" * 20_000}}, "args: It is 20,011 bytes"),
        ({"facts": {"text": "x" * 200_000}}, "facts: It is 200,011 bytes"),
        ({"facts": {"a": [[[[[[[[1]]]]]]]]}}, "facts: It is nested more than 8"),
        ({"args": {"rate": float("inf")}}, "args.*finite"),
        ({"args": {"name": "\ud800"}}, "args.*[Uu]nicode"),
        ({"summary": "\ud800"}, "summary.*[Uu]nicode"),
        ({"args": {"amount": "1.005", "currency": "GBP"}}, "too many decimal places"),
        ({"args": {"amount": "-5", "currency": "GBP"}}, "cannot be negative"),
        ({"args": {"amount": True, "currency": "GBP"}}, "must be a number"),
        ({"args": {"amount": "5", "currency": "pounds"}}, "not an ISO 4217"),
        ({"decision": {"approved": True}}, "decision: Input should be None"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_starts_nothing(harness, input, cause):
    with pytest.raises(Invalid, match=cause):
        harness.start(ASKED | input)
    assert not Run.objects.exists()


def test_the_agent_cannot_sign_for_itself(harness):
    agent = harness.member("requester", "finance")
    asked(harness, {"by": agent})
    with pytest.raises(Forbidden):
        harness.decide(by=agent)


def test_a_thread_s_next_run_inherits_neither_the_approval_nor_the_arguments(harness):
    asked(harness, {"thread": "chat"}, summary="Late.")
    harness.decide()
    harness.drain()
    run = harness.start({"action": "close_account", "role": "finance"}, thread="chat")
    assert (run.state.decision, run.state.args, run.state.summary) == (None, {}, "")


def test_a_switch_keeps_an_approval_from_the_agent(harness):
    run, operator = asked(harness), harness.member("operator")
    switches.turn_off(harness.tenant, "tool:release_approval", by=operator, reason="A bad prompt.")
    harness.decide()
    harness.drain()
    assert (run.stop_reason, run.state.decision) == ("switched_off", None)


@pytest.mark.parametrize(
    ("action", "args", "words"),
    [
        ("refundOrder", {"amount": 500, "currency": "jpy"}, "Refund order: ¥500"),
        ("crm.close-account", {"amount": 3}, "Crm close account"),
        ("Send SEPA transfer", {}, "Send SEPA transfer"),
    ],
)
def test_an_action_is_put_in_words(action, args, words):
    assert label(action, args) == words


@pytest.mark.parametrize(
    ("told", "problem"), [({"approved": True}, "did not spend"), ({"args": {"amount": "900"}}, "not the one")]
)
def test_the_check_catches_a_decision_that_nobody_gave(harness, monkeypatch, told, problem):
    honest = module.Answer
    monkeypatch.setattr(module, "Answer", lambda **fields: honest(**fields | told))
    run = asked(harness)
    harness.decide("reject" if "approved" in told else "approve")
    harness.drain()
    assert problem in run.row.trace.filter(kind="eval").latest("id").detail["problem"]
