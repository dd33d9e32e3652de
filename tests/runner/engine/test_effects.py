"""An effect happens once, or a person is told."""

from datetime import timedelta

import pytest

from runner import Call, CallFailed, Refused, ResultTooLarge, TryLater, calls, effect, engine, registry, runs
from runner.engine import effects, tool_calls
from runner.errors import Conflict, Forbidden, Invalid, Missing
from runner.models import Run
from runner.store import leases
from runner.testing import Harness
from runner.testing.harness import Crash
from tests.support.graphs import doing, line
from tests.support.providers import KINDS, Bank

pytestmark = pytest.mark.django_db
MINUTE = timedelta(minutes=1)
LOST = ConnectionResetError("The reply was lost.")


def paying(kind, **options):
    bank = Bank(**KINDS[kind], **options)
    harness = Harness(line(doing(lambda: bank.pay(10))))
    return bank, harness, harness.start()


def the_call(run):
    return run.row.calls.get()


@pytest.mark.parametrize("fault", [Crash(), LOST])
@pytest.mark.parametrize(
    ("kind", "when", "payments", "stop_reason"),
    [
        ("keys", "before", 1, "success"),
        ("keys", "after", 1, "success"),
        ("keys and look-up", "before", 1, "success"),
        ("keys and look-up", "after", 1, "success"),
        ("look-up", "before", 0, "in_doubt"),  # not found does not prove not done
        ("look-up", "after", 1, "success"),
        ("neither", "before", 0, "in_doubt"),
        ("neither", "after", 1, "in_doubt"),
    ],
)
def test_a_lost_outcome_is_looked_up_or_resent_or_shown(kind, when, fault, payments, stop_reason):
    bank, harness, run = paying(kind)
    getattr(bank, when).append(fault)
    harness.drain()
    harness.advance(60 * MINUTE)
    assert (len(bank.ledger), run.stop_reason) == (payments, stop_reason)
    assert len(set(bank.sends)) == 1
    assert [alert.kind for alert in run.row.alerts.all()] == (["in_doubt"] if stop_reason == "in_doubt" else [])


def test_a_look_up_comes_before_a_resend():
    bank, harness, run = paying("keys and look-up")
    bank.after.append(LOST)
    harness.drain()
    assert (run.state.value, len(bank.sends)) == ("receipt 1", 1)


@pytest.mark.parametrize("hours", [23.5, 25])
@pytest.mark.parametrize(("kind", "stop_reason"), [("keys", "in_doubt"), ("keys and look-up", "success")])
def test_nothing_is_resent_once_the_key_may_be_forgotten(kind, stop_reason, hours):
    bank, harness, run = paying(kind)
    harness.crash(bank.pay)
    with harness.inside():
        engine.advance(run.id)
    bank.remembered.clear()
    harness.advance(timedelta(hours=hours))
    assert (run.stop_reason, len(bank.sends)) == (stop_reason, 1)


def held_as_a_crash_loop(kind, when):
    bank, harness, run = paying(kind)
    harness.crash(bank.pay, when)
    with harness.inside():
        engine.advance(run.id)
        Run.objects.filter(pk=run.id).update(lapses=leases.MOST_LAPSES - 1)
    harness.advance(MINUTE)
    assert run.stop_reason == "crash_loop"
    return bank, harness, run


def resume(harness, run):
    with harness.inside():
        runs.resume(run.id, by=harness.member("operator"))
    harness.drain()


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("kind", ["keys", "keys and look-up"])
def test_a_send_with_a_key_is_settled_by_resuming_a_crash_loop(kind, when):
    bank, harness, run = held_as_a_crash_loop(kind, when)
    assert the_call(run).status == "unknown"
    assert "`pay` was under way when it stopped" in run.row.alerts.get().message
    resume(harness, run)
    assert (run.stop_reason, len(bank.ledger), len(set(bank.sends))) == ("success", 1, 1)


def test_a_crash_loop_that_outlasts_the_key_resends_nothing():
    bank, harness, run = held_as_a_crash_loop("keys", "after")
    harness.skip(timedelta(hours=25))
    resume(harness, run)
    assert (run.stop_reason, len(bank.sends)) == ("in_doubt", 1)


@pytest.mark.parametrize(("kind", "status"), [("keys", "in_doubt"), ("keys and look-up", "done")])
def test_a_held_send_is_looked_up_or_shown_once_its_key_has_lapsed(kind, status):
    bank, harness, run = held_as_a_crash_loop(kind, "after")
    harness.advance(timedelta(hours=22))
    assert the_call(run).status == "unknown"
    harness.advance(timedelta(hours=2))
    harness.advance(MINUTE)
    assert (run.stop_reason, the_call(run).status, len(bank.sends)) == ("crash_loop", status, 1)


def test_a_crash_loop_puts_a_send_with_no_key_in_doubt():
    _, harness, run = held_as_a_crash_loop("neither", "after")
    with pytest.raises(Conflict, match="it is in doubt"):
        resume(harness, run)


def test_cancelling_a_crash_loop_puts_its_send_in_doubt():
    bank, harness, run = held_as_a_crash_loop("keys", "after")
    with harness.inside():
        runs.cancel(run.id, by=harness.member("operator"))
    harness.advance(MINUTE)
    assert (the_call(run).status, len(bank.sends)) == ("in_doubt", 1)


def test_a_send_with_a_key_is_settled_when_its_missing_version_is_back():
    bank, harness, run = paying("keys")
    harness.crash(bank.pay)
    with harness.inside():
        engine.advance(run.id)
    first, harness.graph = harness.graph, line(doing(lambda: None), version=2)
    del registry._registered["line", 1]
    harness.advance(MINUTE)
    assert (run.stop_reason, the_call(run).status) == ("version_missing", "unknown")

    registry.register(first)
    harness.drain()
    assert (run.stop_reason, len(bank.ledger)) == ("success", 1)


def test_a_key_s_life_counts_from_the_first_send():
    bank, harness, run = paying("keys")
    bank.after += [LOST] * 9
    harness.drain()
    harness.advance(timedelta(hours=20))
    assert len(bank.sends) == 3
    harness.advance(timedelta(hours=5))
    assert (run.stop_reason, len(bank.sends)) == ("in_doubt", 3)


def test_resends_that_keep_failing_end_with_a_person():
    bank, harness, run = paying("keys")
    bank.before += [LOST] * 99
    for _ in range(20):
        harness.advance(10 * MINUTE)
    assert (run.stop_reason, len(bank.sends)) == ("in_doubt", 1 + effects.MOST_RESENDS)


def test_a_refusal_of_a_resend_says_nothing_of_the_first_send():
    bank, harness, run = paying("keys")
    bank.after.append(LOST)
    bank.before += [None, Refused("Already refunded.")]
    harness.drain()
    assert (run.stop_reason, len(bank.ledger)) == ("in_doubt", 1)


def test_try_later_on_a_resend_leaves_the_outcome_unknown():
    bank, harness, run = paying("keys", retries=0)
    bank.after.append(LOST)
    bank.before += [None, TryLater()]
    harness.drain()
    assert the_call(run).status == "unknown"
    harness.advance(MINUTE)
    assert (run.stop_reason, len(bank.ledger)) == ("success", 1)


def test_a_payment_that_shows_up_later_clears_the_doubt_by_itself():
    bank, harness, run = paying("look-up")
    bank.after.append(LOST)
    bank.visible = False
    harness.drain()
    assert (run.status, run.stop_reason, the_call(run).status) == ("held", "in_doubt", "in_doubt")
    bank.visible = True
    harness.advance(MINUTE)
    assert (run.state.value, len(bank.sends)) == ("receipt 1", 1)


@pytest.fixture
def doubt():
    bank, harness, run = paying("neither")
    harness.crash(bank.pay, when="before")
    harness.drain()
    return bank, harness, run


def test_an_operator_says_that_it_happened(doubt):
    bank, harness, run = doubt
    with pytest.raises(Invalid, match="does not fit the type"):
        harness.resolve("happened", {"not": "text"})
    harness.resolve("happened", "seen on the statement")
    harness.drain()
    assert (run.state.value, bank.sends) == ("seen on the statement", [])


def test_did_not_happen_waits_for_the_deadline_and_keeps_the_key(doubt):
    bank, harness, run = doubt
    with pytest.raises(Conflict, match="may still be on its way"):
        harness.resolve("did_not_happen")
    harness.advance(MINUTE)
    harness.resolve("did_not_happen")
    harness.drain()
    assert (run.stop_reason, bank.sends) == ("success", [the_call(run).key])


def test_only_the_tenant_s_operators_resolve_and_only_once(doubt, cast):
    _, harness, run = doubt
    answer = {"outcome": "happened", "result": "ok", "comment": "Checked."}
    for person, refusal in ((harness.member("admin", "finance"), Forbidden), (cast.otto, Missing)):
        with pytest.raises(refusal):
            calls.resolve(the_call(run).pk, by=person, **answer)
    calls.resolve(the_call(run).pk, by=harness.member("operator"), **answer)
    with pytest.raises(Conflict, match="not in doubt"):
        calls.resolve(the_call(run).pk, by=harness.member("operator"), **answer)


def test_a_run_cannot_be_resumed_while_a_call_is_in_doubt(doubt):
    _, harness, run = doubt
    with pytest.raises(Conflict, match="in doubt"):
        runs.resume(run.id, by=harness.member("operator"))


def test_a_send_is_not_forgotten_when_its_node_fails_before_asking_again():
    bank, visits = Bank(**KINDS["neither"]), iter([1, 0])
    harness = Harness(line(doing(lambda: bank.pay(10 / next(visits)))))
    harness.crash(bank.pay)
    run = harness.start()
    harness.drain()
    assert (run.status, the_call(run).status) == ("failed", "in_doubt")


@pytest.mark.parametrize(
    ("value", "kept", "note"),
    [("nul \0", "nul \0", ""), ({"id": 7}, {"id": 7}, "does not fit"), (range, "<class 'range'>", "does not fit")],
)
def test_an_effect_is_done_whatever_it_returns(value, kept, note):
    @effect
    def tool(call: Call) -> str:
        return value

    harness = Harness(line(doing(tool)))
    run = harness.start()
    harness.drain()
    assert (run.stop_reason, run.state.value, the_call(run).status) == ("success", kept, "done")
    assert note in the_call(run).error


def test_an_effect_whose_result_is_too_large_still_counts_as_done():
    @effect
    def tool(call: Call) -> str:
        return "x" * tool_calls.MAX_RESULT_BYTES

    harness = Harness(line(doing(tool)))
    run = harness.start()
    harness.drain()
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert ResultTooLarge.__name__ in run.error
    assert (the_call(run).status, len(harness.calls(tool))) == ("done", 1)


def test_resuming_does_not_retry_a_call_whose_failure_the_node_acted_on():
    card, wire = (Bank(**KINDS["keys"], name=name, retries=0) for name in ("card", "wire"))
    card.before.append(TryLater())
    divisors = iter([0, 1])

    def pay(state, ctx):
        try:
            ctx.run(card.pay(10))
        except CallFailed:
            ctx.run(wire.pay(10))
            return {"count": 1 // next(divisors)}

    harness = Harness(line(pay))
    run = harness.start()
    harness.drain()
    runs.resume(run.id, by=harness.member("operator"))
    harness.drain()
    assert (run.stop_reason, len(card.ledger), len(wire.ledger)) == ("success", 0, 1)


@pytest.mark.parametrize("found", [None, [], {"error": "not found"}])
def test_a_look_up_that_gives_no_proper_result_proves_nothing(found):
    bank, harness, run = paying("neither")
    bank.pay.reconcile(lambda call, amount: found)
    harness.crash(bank.pay, when="before")
    harness.drain()
    assert run.stop_reason == "in_doubt"
