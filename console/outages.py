"""A database or broker that is away is no fault in the code, so it is told in one line, with no traceback."""

import logging
import time
from urllib.parse import urlsplit

import redis
from django.conf import settings
from django.db import InterfaceError, OperationalError
from kombu.exceptions import OperationalError as BrokerError

REPEAT_SECONDS = 60
_BROKER_ERRORS = (redis.RedisError, BrokerError)

logger = logging.getLogger("signoff.broker")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def is_database(error: BaseException | None) -> bool:
    if not isinstance(error, OperationalError | InterfaceError):
        return False
    from runner.engine import failures  # logging is set up before the models are

    return failures.is_outage(error)


def check_broker() -> None:
    """Say so if Redis does not answer. That stops nothing: the database holds all work."""
    if settings.REDIS_URL:
        try:
            with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2, retry=None) as it:
                it.ping()
        except redis.RedisError as error:
            logger.warning("%s", error, exc_info=error)


class OutageFilter(logging.Filter):
    """Rewords what Django and Celery log of an outage. Of the broker's, it lets one line a minute through."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        arguments = record.args if isinstance(record.args, tuple) else ()
        error = record.exc_info[1] if record.exc_info else None
        if error and record.name.startswith("django.") and is_database(error):
            _reword(record, f"Could not answer a request, since the database is away: {first_line(error)}")
        elif record.name.startswith(("celery.", "kombu.", "signoff.broker")):
            cause = next((each for each in (error, *arguments) if isinstance(each, _BROKER_ERRORS)), None)
            if cause and time.monotonic() < self._quiet_until:
                return False
            if cause:
                self._quiet_until = time.monotonic() + REPEAT_SECONDS
                place = urlsplit(settings.REDIS_URL).netloc.rpartition("@")[2]
                said = f"Redis at {place} (REDIS_URL) cannot be used: {first_line(cause).rstrip('.')}."
                _reword(record, f"{said} Requests and decisions are saved, and runs go on when it is back.")
        return True


def _reword(record: logging.LogRecord, message: str) -> None:
    record.msg, record.args, record.exc_info, record.exc_text = message, (), None, None
