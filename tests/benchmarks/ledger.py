"""The outside world of every contender: an effect is one Redis RPUSH of the time at which it happened."""

import os
import secrets
import time
from functools import cache

import redis

PATIENCE = 300
EFFECTS = ("lookup", "draft", "pay", "notify")
now = time.monotonic  # the same in every process of one machine


@cache
def _redis():
    return redis.Redis.from_url(os.environ["BENCHMARK_LEDGER"], socket_timeout=None)


def new_name():
    return secrets.token_hex(16)


def kilobyte():
    """1,024 characters that PostgreSQL cannot compress."""
    return secrets.token_urlsafe(768)


def mark(batch, effect):
    at = now()
    _redis().rpush(f"{batch}/{effect}", at)


def size(batch, effect):
    return _redis().llen(f"{batch}/{effect}")


def times(batch, effect):
    return [float(at) for at in _redis().lrange(f"{batch}/{effect}", 0, -1)]


def take(batch, effect):
    """Wait for the effect at no cost to the processor, and return its time."""
    found = _redis().blpop([f"{batch}/{effect}"], PATIENCE)
    assert found, f"Gave up waiting for {effect}"
    return float(found[1])
