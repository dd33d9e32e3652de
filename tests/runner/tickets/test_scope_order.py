import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from runner import Call, Rule, effect, engine
from runner.testing import Harness
from runner.tickets import opening
from tests.support.graphs import line
from tests.support.programs import eventually


@effect(approval=Rule("finance"), scope="order")
def refund(call: Call, order: str) -> str:
    return "refunded"


def ask_for_each(state, ctx):
    ctx.approve_all([refund(order) for order in state.value])


def someone_waits_for_a_lock():
    with connection.cursor() as cursor:
        cursor.execute("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
        return cursor.fetchone()[0]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock.")
def test_runs_that_ask_about_the_same_orders_in_opposite_order_both_park(transactional_db, monkeypatch):
    harness = Harness(line(ask_for_each))
    both = [harness.start({"value": orders}) for orders in (["a", "b"], ["b", "a"])]
    open_ticket, opened, go_on = opening.open_ticket, [], threading.Event()

    def open_and_linger(run, request):
        open_ticket(run, request)
        opened.append(run.pk)
        go_on.wait(30)

    def advance(run):
        with harness.inside():
            engine.advance(run.id)
        connection.close()

    monkeypatch.setattr(opening, "open_ticket", open_and_linger)
    with ThreadPoolExecutor() as pool:
        advanced = pool.map(advance, both)
        eventually(lambda: len(opened) == 2 or someone_waits_for_a_lock())
        go_on.set()
        list(advanced)
    assert [(run.status, len(run.tickets)) for run in both] == [("waiting", 2)] * 2
