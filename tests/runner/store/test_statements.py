"""What each part of a run's life costs on PostgreSQL, in statements. Speed is lost one query at a time."""

from contextlib import contextmanager

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runner import engine, runs, tickets
from tests.support.graphs import ask_model, doing, line, send_email, send_money

pytestmark = pytest.mark.skipif(
    connection.vendor != "postgresql", reason="SQLite has no writable CTE. Run with TEST_DATABASE=postgresql."
)


@contextmanager
def counted(counts):
    with CaptureQueriesContext(connection) as captured:
        yield
    aside = ("SAVEPOINT", "RELEASE", "SELECT extract")  # the test's own transaction, and the clock now and then
    counts.append(sum(not query["sql"].startswith(aside) for query in captured))


@pytest.mark.parametrize(
    ("node", "statements"),
    [
        (lambda state, ctx: {"count": state.count + 1}, 1),
        (lambda state, ctx: {"value": ctx.run(ask_model("?"))}, 2),
        (lambda state, ctx: {"value": ctx.run(send_email("Hello"))}, 3),
    ],
    ids=["bare", "observation", "effect"],
)
def test_a_step(cast, node, statements):
    counts = []
    for steps in (1, 11):
        run = runs.start(line(*[node] * steps, name=f"of{steps}"), {}, tenant="shop")
        with counted(counts):
            engine.advance(run.pk)
    assert counts[1] - counts[0] == 10 * statements


def test_a_payment_from_start_to_end(cast):
    counts = []
    with counted(counts):
        run = runs.start(line(doing(lambda: send_money(10))), {}, tenant=cast.rosa.tenant, by=cast.rosa, key="a")
    with counted(counts):
        engine.advance(run.pk)
    ticket = run.tickets.get()
    with counted(counts):
        tickets.decide(ticket.pk, by=cast.fiona, decision="approve", resume_token=ticket.resume_token)
    with counted(counts):
        engine.advance(run.pk)
    assert run.tickets.get().spent_by.status == "done"
    assert dict(zip(["start", "pause", "decide", "pay"], counts, strict=True)) == {
        "start": 3,
        "pause": 9,
        "decide": 8,
        "pay": 13,
    }
