import pytest

from runner import runs, sweeper, tickets
from runner.models import Ticket
from runner.store import wakeups
from tests.support.shop import add_order, ask, open_ticket


@pytest.fixture
def sent(cast, monkeypatch):
    """The run ids that messages were sent for. The broker is taken to hold all of them."""
    ids = []
    monkeypatch.setattr(wakeups, "after_commit", lambda run_id, **_: ids.append(run_id))
    monkeypatch.setattr(wakeups, "all_delivered", lambda: not ids)
    monkeypatch.setattr(sweeper, "BATCH", 3)
    return ids


def queue(count):
    return [runs.start("tutorial", {"user_request": "x"}, tenant="shop").pk for _ in range(count)]


def test_a_backlog_is_not_sent_again(sent, later):
    queued = queue(5)
    later(hours=1)
    sweeper.redeliver()
    assert sent == queued


def test_lost_messages_are_sent_again_a_batch_at_a_time_and_approvals_first(sent, later):
    add_order()
    approved = ask()
    queued = queue(5)
    ticket = open_ticket(approved)
    tickets.decide(ticket.pk, by="fiona", decision="approve", resume_token=ticket.resume_token)
    later(seconds=5)
    for expected in ([approved.pk, *queued[:2]], queued[2:]):
        sent.clear()
        sweeper.redeliver()
        sweeper.redeliver()
        assert sent == expected


def test_each_deadline_fires_once_in_bounded_batches(sent, later):
    add_order()
    waiting = [ask("1").pk for _ in range(4)]
    later(days=2)
    sent.clear()
    assert sweeper.sweep()
    assert Ticket.objects.filter(status="expired").count() == 3
    assert not sweeper.sweep()
    assert not sweeper.sweep()
    assert sent == waiting


def test_an_approval_s_lost_message_does_not_wait_for_the_backlog_to_end(sent, later):
    add_order()
    approved = ask()
    ticket = open_ticket(approved)
    tickets.decide(ticket.pk, by="fiona", decision="approve", resume_token=ticket.resume_token)
    sent.clear()
    backlog = queue(2)
    later(minutes=1)
    sweeper.redeliver()
    assert sent == [*backlog, approved.pk]


def test_one_broken_run_does_not_keep_the_others_deadlines_from_firing(sent, later, caplog):
    add_order()
    broken, sound = ask("1"), ask("1")
    broken.calls.filter(status="waiting").update(status="done")
    later(days=2)
    sweeper.sweep()
    assert [run.tickets.get().status for run in (broken, sound)] == ["open", "expired"]
    assert f"Could not sweep run {broken.pk}" in caplog.text
