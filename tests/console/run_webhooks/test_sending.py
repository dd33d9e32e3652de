import json
import ssl
import subprocess
from contextlib import ExitStack
from unittest.mock import ANY

import pytest
from standardwebhooks import Webhook

from console import outbox
from console.run_webhooks import addresses, deliveries
from console.run_webhooks import client as webhook_client
from console.run_webhooks.models import Delivery
from runner import attention, engine, runs, tickets
from runner.models import Event, Notice
from runner.store import pooling
from runner.workflows.approval.scenarios import ASKED
from tests.support import programs
from tests.support.fake_receiver import FakeReceiver, new_secret
from tests.support.manual import examples


@pytest.fixture
def listen(settings, cast):
    """`listen(500)` is one more address of the shop's."""
    variables = {}

    def add(status=204, variable="SIGNOFF_WEBHOOK_SHOP", *more_secrets):
        receiver = stack.enter_context(FakeReceiver(status))
        variables.setdefault(variable, []).extend([receiver.url, *more_secrets, receiver.secret])
        settings.SIGNOFF_WEBHOOKS = addresses.parse(variables)
        return receiver

    with ExitStack() as stack:
        yield add


def paused(member):
    run = runs.start("approval", ASKED, tenant=member.tenant, by=member, key=f"private-{new_secret()}")
    engine.advance(run.pk)
    return run


def send():
    while deliveries.send_due():
        pass


def test_a_pause_and_an_end_are_each_told_once_and_hold_nothing_of_the_state(listen, cast):
    receiver = listen()
    run = paused(cast.rosa)
    send()
    ticket = run.tickets.get()
    tickets.decide(ticket.pk, by=cast.fiona, decision="approve", resume_token=ticket.resume_token)
    engine.advance(run.pk)
    send()
    pause, end = receiver.heard
    shown = json.loads(examples("reference.md#events", "json")[0])
    assert end.event == shown | {"timestamp": ANY, "data": shown["data"] | {"id": str(run.pk), "sequence": ANY}}
    assert (pause.event["type"], pause.event["data"]["stop_reason"]) == ("run.paused", "human_interrupt")
    assert pause.event["data"]["sequence"] < end.event["data"]["sequence"]
    assert (pause.id != end.id, end.path) == (True, "/private-path?private-token")
    assert (Event.objects.count(), Delivery.objects.count()) == (0, 0)


def test_a_tenant_s_address_hears_of_no_other_tenant(listen, cast):
    own, everyone = listen(), listen(204, "SIGNOFF_WEBHOOKS")
    paused(cast.rosa)
    runs.cancel(paused(cast.stranger).pk, by=cast.stranger)
    send()
    assert [heard.event["data"]["tenant"] for heard in own.heard] == ["shop"]
    told = sorted((heard.event["data"]["tenant"], heard.event["data"]["status"]) for heard in everyone.heard)
    assert told == [("other", "cancelled"), ("other", "waiting"), ("shop", "waiting")]


def test_during_a_rotation_either_secret_verifies(listen, cast):
    receiver = listen(204, "SIGNOFF_WEBHOOK_SHOP", old := new_secret())
    paused(cast.rosa)
    send()
    (heard,) = receiver.heard
    assert Webhook(old).verify(heard.body, heard.headers) == heard.event


@pytest.mark.parametrize("status", [500, 307])
def test_a_failure_is_retried_ever_later_with_the_same_id_and_body(listen, cast, later, status, settings, client):
    receiver, counts = listen(status), []
    paused(cast.rosa)
    for seconds in (0, 0, 5, 5, 5):
        later(seconds=seconds)
        send()
        counts.append(len(receiver.heard))
    assert counts == [1, 1, 2, 2, 3]
    settings.SIGNOFF_METRICS_TOKEN = "t"
    assert 'failing_webhooks{tenant="shop"} 1' in client.get("/metrics", headers={"Authorization": "Bearer t"}).text
    receiver.status = 200
    later(seconds=20)
    send()
    assert len({(heard.id, heard.body, heard.path) for heard in receiver.heard}) == 1
    assert not Delivery.objects.exists()


@pytest.mark.parametrize("status", ["hang", "trickle"])
def test_an_answer_that_never_ends_is_cut_off(listen, cast, settings, status):
    listen(status)
    settings.SIGNOFF_WEBHOOKS_TIMEOUT_SECONDS = 0.2
    paused(cast.rosa)
    send()
    assert Delivery.objects.get().error == "It did not answer within 0.2 seconds."


@pytest.mark.integration
def test_an_https_address_is_sent_nothing_until_its_certificate_is_trusted(tmp_path, monkeypatch):
    make = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([programs.find("openssl", "openssl"), *make.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with FakeReceiver(tls=tls) as receiver:
        (address,) = addresses.parse({"SIGNOFF_WEBHOOKS": receiver.setting.split()})
        assert webhook_client.post(address, "msg_1", "{}", 60) == "Its certificate is not trusted."
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        webhook_client._tls.cache_clear()
        assert webhook_client.post(address, "msg_2", "{}", 60) == ""
        webhook_client._tls.cache_clear()
    assert [heard.id for heard in receiver.heard] == ["msg_2"]


def test_operators_are_told_once_of_an_address_that_is_given_up_and_nothing_quotes_it(listen, cast, later, caplog):
    receiver = listen(503)
    paused(cast.rosa), paused(cast.rosa)
    send()
    assert "private" not in str(list(Delivery.objects.values()))
    later(days=1)
    send()
    (alert,) = attention.open_alerts(cast.rosa.tenant_id)
    assert "address 1 of SIGNOFF_WEBHOOK_SHOP was given up after a day. It answered 503." in alert.message
    assert (Notice.objects.filter(alert=alert).count(), Delivery.objects.count()) == (1, 0)
    assert caplog.text.count("It was msg_") == 2
    assert [secret for secret in ("private", "127.0.0.1", receiver.secret[6:]) if secret in caplog.text] == []


def test_a_worker_without_the_address_leaves_its_news_to_others_for_a_day(listen, cast, settings, later):
    listen()
    paused(cast.rosa)
    deliveries.queue_due()
    paused(cast.rosa)
    settings.SIGNOFF_WEBHOOKS = []
    send()
    assert (Event.objects.count(), Delivery.objects.get().attempts) == (1, 0)
    later(days=1)
    send()
    assert "none has that address" in attention.open_alerts(cast.rosa.tenant_id).get().message


def test_a_day_old_delivery_that_falls_due_during_a_round_is_left_to_be_given_up(listen, cast, later):
    listen(503)
    paused(cast.rosa)
    send()
    later(days=1)
    assert (outbox.Sender(deliveries.transports).send_due(), Delivery.objects.get().attempts) == (False, 1)


def test_of_two_workers_that_read_a_delivery_only_one_sends_it(listen, cast):
    receiver = listen()
    paused(cast.rosa)
    deliveries.queue_due()
    reads = [Delivery.objects.get(), Delivery.objects.get()]
    (transport,) = deliveries.transports()
    assert [outbox.claim(transport, read) for read in reads] == [True, False]
    send()
    assert receiver.heard == []


def test_a_hung_address_holds_up_no_other(listen, cast, settings, transactional_db):
    hung, healthy, sender = listen("hang"), listen(), outbox.Sender(deliveries.transports)
    settings.SIGNOFF_WEBHOOKS_TIMEOUT_SECONDS = 600
    for _ in range(8 + 3):
        paused(cast.rosa)
    deliveries.queue_due()

    def has_told_all_that_it_can():
        sender.send_due()
        return (len(healthy.heard), len(hung.heard)) == (8 + 3, 8)

    programs.eventually(has_told_all_that_it_can)


def test_what_is_owed_follows_its_url_and_goes_to_no_other(listen, cast, settings, later):
    behind, other, removed, newcomer = listen(503), listen(), listen(503), listen(204, "SIGNOFF_WEBHOOK_OTHER")
    paused(cast.rosa)
    send()
    words = " ".join(receiver.setting for receiver in (other, behind, newcomer)).split()
    settings.SIGNOFF_WEBHOOKS, behind.status = addresses.parse({"SIGNOFF_WEBHOOK_SHOP": words}), 204
    for span in ({"minutes": 1}, {"days": 1}):
        later(**span)
        send()
    assert [len(receiver.heard) for receiver in (behind, other, removed, newcomer)] == [2, 1, 1, 0]
    assert "a former address of SIGNOFF_WEBHOOK_SHOP" in attention.open_alerts(cast.rosa.tenant_id).get().message


def test_sending_takes_none_of_the_connections_that_runs_share(listen, cast, transactional_db, monkeypatch):
    receiver, joined = listen(), []
    paused(cast.rosa)
    monkeypatch.setattr(pooling, "let_go", lambda: joined.append("the pool"))
    send()
    assert (len(receiver.heard), joined) == (1, [])
