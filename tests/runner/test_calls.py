"""What an operator writes in answering for a call in doubt."""

import pytest

from runner import calls
from runner.errors import Invalid
from runner.models import AuditEntry
from runner.testing import Harness
from tests.runner.masking.graphs import CARD, IBAN, careless, leaks, wire


@pytest.fixture
def say(db):
    harness = Harness(careless())
    run, operator = harness.start({"card": CARD}), harness.member("operator")
    harness.drain()
    harness.decide()
    harness.crash(wire)
    harness.drain()
    call = run.row.calls.get(status="in_doubt")
    return lambda comment: calls.resolve(call.pk, by=operator, outcome="happened", result="wired", comment=comment)


def test_the_audit_log_keeps_no_sensitive_value_that_the_comment_quotes(say):
    say(f"The statement of {IBAN} shows it.")
    comment = AuditEntry.objects.get(action="call.resolved").facts["comment"]
    assert (leaks(comment), comment.endswith("shows it.")) == ([], True)


@pytest.mark.parametrize(
    ("comment", "cause"), [(" ", "how you know"), ("x" * 5_001, "the limit is 5,000")], ids=["blank", "long"]
)
def test_the_comment_is_needed_and_bounded(say, comment, cause):
    with pytest.raises(Invalid, match=cause):
        say(comment)
