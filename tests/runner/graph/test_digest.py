from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from runner.graph.encoding import digest
from tests.support.graphs import send_money

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Decimal("10.0"), Decimal("10.00")),
        (Decimal("1E+1"), 10),
        (0.1, Decimal("0.10")),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({"x", "y", "z"}, frozenset("zyx")),
        (NOON, NOON.astimezone(timezone(timedelta(hours=9)))),
    ],
)
def test_equal_values_have_one_digest(one, other):
    assert digest(one) == digest(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Decimal(10), Decimal(100)),
        (Decimal(10), Decimal(-10)),
        ("10.0", "10.00"),
        (1, True),
        (1, "1"),
        ([1, 2], [2, 1]),
        (Decimal("1" + "0" * 40 + "1"), Decimal("1" + "0" * 40 + "2")),
    ],
)
def test_different_values_have_different_digests(one, other):
    assert digest(one) != digest(other)


def test_an_action_is_the_same_however_it_is_spelt():
    assert send_money("10.0") == send_money(to="maya", amount=Decimal("10.00"))
    assert send_money("10.0") != send_money("10.0", to="mallory")
