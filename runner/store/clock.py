"""The database's clock, which every process shares, read without a query each time."""

import math
import time
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import connection

RESYNC_SECONDS = 30
TOLERANCE_SECONDS = 0.05

# Lets runner.testing move time for its own runs.
shift: ContextVar[timedelta] = ContextVar("clock_shift", default=timedelta())


@dataclass(frozen=True)
class _Reading:
    ahead: float  # how far the database's clock is ahead of this host's
    wall: float
    monotonic: float


_reading = _Reading(0, 0, -math.inf)


def now() -> datetime:
    global _reading
    wall, age = time.time(), time.monotonic() - _reading.monotonic
    # It is read again when old, or when this host's clock was set or the host slept.
    if age > RESYNC_SECONDS or abs(wall - _reading.wall - age) > TOLERANCE_SECONDS:
        _reading, wall = _read(), time.time()
    return datetime.fromtimestamp(wall + _reading.ahead, UTC) + shift.get()


def lease() -> timedelta:
    """How long a silent worker keeps a run."""
    return timedelta(seconds=getattr(settings, "SIGNOFF_LEASE_SECONDS", 10))


def database_restarted_since(moment: datetime) -> bool:
    if connection.vendor != "postgresql":
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_postmaster_start_time() > %s", [moment])
        return bool(cursor.fetchone()[0])


def _read() -> _Reading:
    if connection.vendor != "postgresql":
        return _Reading(0, time.time(), time.monotonic())  # SQLite runs on this host
    samples: list[tuple[float, _Reading]] = []
    # A slow round trip blurs the reading, so it is taken again.
    while len(samples) < 5 and not (samples and samples[-1][0] < TOLERANCE_SECONDS):
        with connection.cursor() as cursor:
            asked = time.time()
            cursor.execute("SELECT extract(epoch FROM clock_timestamp())")
            theirs, answered = float(cursor.fetchone()[0]), time.time()
        samples.append((abs(answered - asked), _Reading(theirs - (asked + answered) / 2, answered, time.monotonic())))
    return min(samples, key=lambda sample: sample[0])[1]
