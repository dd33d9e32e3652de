"""Ids that the export has passed without seeing them.

PostgreSQL hands out an id before its row commits, so a missing id may yet appear, however much later.
A gap is watched until every transaction that was open when it was noticed has ended.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db import connection
from django.db.models import Q

from runner.store import clock

GRACE_SECONDS = 5  # a lone INSERT takes its row's id a moment before its transaction's


class Gap(NamedTuple):
    first: int
    last: int
    noticed: float
    transaction: int  # whoever may fill it has a lower transaction id


def opened(after: int, ids: Sequence[int]) -> list[Gap]:
    """The gaps among `ids`, which ascend from `after` and have already been read."""
    if not ids or ids[-1] - after == len(ids):
        return []
    return list(without([Gap(after + 1, ids[-1], clock.now().timestamp(), _ask("pg_current_xact_id()"))], ids))


def without(gaps: Iterable[Gap], ids: Sequence[int]) -> Iterator[Gap]:
    for gap in gaps:
        first = gap.first
        for found in [*(pk for pk in ids if gap.first <= pk <= gap.last), gap.last + 1]:
            if first < found:
                yield gap._replace(first=first, last=found - 1)
            first = found + 1


def still_open(gaps: Sequence[Gap]) -> list[Gap]:
    """Those that may yet be filled. Ask before looking into the others for the last time."""
    if not gaps:
        return []
    oldest, settled = _ask("pg_snapshot_xmin(pg_current_snapshot())"), clock.now().timestamp() - GRACE_SECONDS
    return [gap for gap in gaps if gap.noticed > settled or gap.transaction > oldest]


def inside(gaps: Iterable[Gap]) -> Q:
    return reduce(or_, (Q(pk__range=(gap.first, gap.last)) for gap in gaps), Q(pk__in=[]))


def _ask(transaction_id: str) -> int:
    if connection.vendor != "postgresql":
        return 0  # SQLite has one writer at a time
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {transaction_id}::text")
        return int(cursor.fetchone()[0])
