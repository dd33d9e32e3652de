"""Two runs on one order, staged in order: the second goes ahead while the first has yet to commit."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from runner import engine, runs, tickets
from tests.support.programs import eventually
from tests.support.shop import add_order, ask, decide, drain, fresh, open_ticket, paid

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock.")


def waits_for_a_scope():
    with connection.cursor() as cursor:
        cursor.execute("SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)")
        return cursor.fetchone()[0]


def overlap(first, second):
    def advance():
        engine.advance(second.pk)
        connection.close()

    with ThreadPoolExecutor() as pool:
        with transaction.atomic():
            engine.advance(first.pk)
            advanced = pool.submit(advance)
            eventually(lambda: advanced.done() or waits_for_a_scope())
        advanced.result()


def test_two_refunds_of_600_are_not_both_paid_on_one_signature_each(transactional_db, cast):
    add_order(amount="5000.00")
    request = {"order": "1001", "amount": "600", "currency": "GBP"}
    both = [runs.start("refund", request, tenant="shop", by="rosa") for _ in range(2)]
    overlap(*both)
    assert [open_ticket(run).signers for run in both] == [1, 2]
    assert ([decide(run).stop_reason for run in both], paid()) == (["human_interrupt"] * 2, [])


def test_two_approved_refunds_that_together_exceed_the_order_are_not_both_paid(transactional_db, cast):
    add_order(amount="100.00")
    both = [ask("60"), ask("60")]
    for ticket in map(open_ticket, both):
        tickets.decide(ticket.pk, by="fiona", decision="approve", resume_token=ticket.resume_token)
    overlap(*both)
    drain()
    assert ([fresh(run).stop_reason for run in both], paid()) == (["success", "denied"], [60])
