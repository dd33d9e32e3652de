"""Counting each caller's requests in the current minute. No request waits for Redis: a thread shares the counts."""

import logging
import threading
import time
from collections import Counter
from functools import cache

import redis
from django.conf import settings

from runner.errors import SignoffError

WINDOW_SECONDS = 60
SHARE_SECONDS = 0.2

logger = logging.getLogger("signoff.throttle")


class TooMany(SignoffError):
    code = "too_many_requests"

    def __init__(self, most: int, seconds: int) -> None:
        super().__init__(f"The limit is {most:,} requests a minute, so nothing was done. Try again in {seconds} s.")
        self.seconds = seconds


class Tally:
    """Without Redis, or while it is away, it counts this process's requests alone."""

    def __init__(self, redis_url: str = "") -> None:
        self._lock = threading.Lock()
        self._window = 0
        self._counts: Counter[str] = Counter()
        self._unshared: Counter[str] = Counter()
        self._redis = None
        if redis_url:
            self._redis = redis.Redis.from_url(redis_url, socket_timeout=2, socket_connect_timeout=2, retry=None)

    def admit(self, caller: str, most: int, now: float) -> None:
        window, elapsed = divmod(int(now), WINDOW_SECONDS)
        with self._lock:
            if window != self._window:
                self._window, self._counts, self._unshared = window, Counter(), Counter()
            if self._counts[caller] >= most:
                raise TooMany(most, WINDOW_SECONDS - elapsed)
            self._counts[caller] += 1
            self._unshared[caller] += 1

    def share(self) -> None:
        """Add this process's new requests to the common counts, and learn of the others'."""
        with self._lock:
            window, news, self._unshared = self._window, self._unshared, Counter()
        if not (news and self._redis):
            return
        with self._redis.pipeline() as batch:
            for caller, count in news.items():
                key = f"signoff:requests:{window}:{caller}"
                batch.incrby(key, count)
                batch.expire(key, 2 * WINDOW_SECONDS)
            totals = batch.execute()[::2]
        with self._lock:
            if window == self._window:
                for caller, total in zip(news, totals, strict=True):
                    self._counts[caller] = max(self._counts[caller], total + self._unshared[caller])

    def keep_sharing(self) -> None:
        while True:
            time.sleep(SHARE_SECONDS)
            try:
                self.share()
            except redis.RedisError as error:
                logger.info("Counting requests in this process alone, since Redis is away: %s", error)
                time.sleep(5)


def admit(caller: str, most: int) -> None:
    """Raises `TooMany`."""
    _tally().admit(caller, most, time.time())


@cache
def _tally() -> Tally:
    tally = Tally(settings.REDIS_URL)
    if settings.REDIS_URL:
        threading.Thread(target=tally.keep_sharing, name="signoff-throttle", daemon=True).start()
    return tally
