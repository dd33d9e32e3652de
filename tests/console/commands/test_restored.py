from io import StringIO
from uuid import uuid4

import pytest
from django.core.management import call_command

from console.models import Token
from runner.errors import Conflict, Invalid
from runner.models import Alert
from tests.support.fake_stripe import FakeStripe
from tests.support.shop import add_order, ask, decide, open_ticket

HOLD = ("hold", "--taken-at", "2026-01-01T02:00Z")


def restored(*words):
    call_command("restored", *words, stdout=(said := StringIO()))
    return said.getvalue()


@pytest.fixture
def stripe(cast, monkeypatch):
    with FakeStripe(refuses_over_refunds=False) as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        call_command("provider", "stripe", tenant="shop")
        add_order("1001", "200.00", payment_id="pi_1")
        fake.add_payment("pi_1", 20000, "GBP")
        yield fake


def forgotten(stripe, units, payment="pi_1", run=None, tenant="shop", **more):
    ours = {"signoff_key": str(uuid4()), "signoff_run": str(run.pk if run else uuid4()), "signoff_tenant": tenant}
    return stripe.add_refund(payment, units, metadata=ours, **more)


def test_a_lost_run_s_refund_counts_once_against_what_remains(stripe):
    fits, too_much = ask("50.00"), ask("60.00")
    forgotten(stripe, 15000)
    restored(*HOLD), restored("check"), restored("release")
    assert decide(too_much).stop_reason == "denied"
    assert "£150.00 was refunded on this order" in open_ticket(decide(fits)).rule_reason
    assert len(stripe.refunds) == 1


def test_a_run_that_had_paid_is_told_once_and_records_that_refund(stripe):
    run = ask("150.00")
    refund = forgotten(stripe, 15000, run=run)
    restored(*HOLD), restored("check"), restored("release")
    assert refund["id"] in Alert.objects.get(run=run).message
    assert (decide(run).stop_reason, stripe.sends) == ("success", [])
    assert open_ticket(ask("50.00")).signers == 1


def test_refunds_that_are_known_or_are_not_the_tenant_s_are_not_listed(stripe):
    decide(ask("10.00"))
    stripe.add_refund("pi_1", 500)
    forgotten(stripe, 500, tenant="other")
    restored(*HOLD)
    assert "shop: refunds that the database does not know: 0" in restored("check")
    assert stripe.requests[-1].params["created[gte]"] == "1767146400"  # a day before the backup


def test_a_lost_refund_that_failed_does_not_count(stripe):
    forgotten(stripe, 15000, status="failed")
    restored(*HOLD), restored("release")
    assert open_ticket(ask("200.00")).signers == 1


def test_effects_stay_held_until_stripe_answers_and_the_orders_are_loaded(stripe):
    stripe.add_payment("pi_2", 5000, "GBP")
    forgotten(stripe, 1000, "pi_2")
    restored(*HOLD, "--tenant", "shop")
    stripe.is_down = True
    with pytest.raises(Conflict, match=r"could not be listed.*503"):
        restored("release")
    stripe.is_down = False
    with pytest.raises(Conflict, match="load-orders"):
        restored("release")
    add_order("2", "50.00", payment_id="ch_2")
    assert "shop: released" in restored("release")
    with pytest.raises(Conflict, match="No effects are held"):
        restored("release")


def test_a_key_of_another_account_vouches_for_no_run(stripe, monkeypatch):
    forgotten(stripe, 5000, run=ask("50.00"))
    restored(*HOLD)
    with FakeStripe() as other, monkeypatch.context() as shell:
        for name, value in other.env.items():
            shell.setenv(name, value)
        with pytest.raises(Conflict, match=r"stay held.*the one that workers use"):
            restored("release")
    assert "go on as usual: 0" in restored("release")


def test_everyone_is_signed_out_and_tokens_go_unless_kept(cast, client):
    Token.issue(cast.rosa)
    client.force_login(cast.otto.user)
    restored(*HOLD, "--keep-tokens")
    assert (Token.objects.count(), client.get("/attention").status_code) == (1, 302)
    restored(*HOLD)
    assert not Token.objects.exists()


def test_the_hold_s_page_says_how_it_is_lifted(cast, client):
    add_order()
    restored(*HOLD)
    assert decide(ask()).stop_reason == "switched_off"
    client.force_login(cast.otto.user)
    page = client.get("/switches/restore:effects").text
    assert "signoff restored release" in page
    assert "£64.50" in page
    assert "Switch on" not in page


@pytest.mark.parametrize("time", ["yesterday", "2026-01-01T02:00", "2999-01-01T02:00Z", "0001-01-01T00:00Z"])
def test_a_time_that_cannot_be_the_backup_s_is_refused(cast, time):
    with pytest.raises(Invalid):
        restored("hold", "--taken-at", time)
