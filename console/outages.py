"""A database or broker that is away is no fault in the code, so it is told in one line, with no traceback."""

import logging
import time
from urllib.parse import urlsplit

import psycopg
import redis
from django.conf import settings
from django.db import InterfaceError, OperationalError
from kombu.exceptions import OperationalError as BrokerError

REPEAT_SECONDS = 60
_BROKER_ERRORS = (redis.RedisError, BrokerError)
_RETRYING = ("signoff.worker", "signoff.wakeups", "signoff.probes")  # several times a second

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
    """Rewords what Django and Celery log of an outage, and lets each such line through once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = _outage(record)
        if kind is None:
            return True
        if time.monotonic() < self._quiet_until.get(kind, 0):
            return False
        self._quiet_until[kind] = time.monotonic() + REPEAT_SECONDS
        return True


def _outage(record: logging.LogRecord) -> str | None:
    """What the record's repeats have in common, if it tells of an outage."""
    error = record.exc_info[1] if record.exc_info else None
    if error and record.name.startswith("django.") and is_database(error):
        _reword(record, f"Could not answer a request, since the database is away: {first_line(error)}")
        return "database"
    arguments = record.args if isinstance(record.args, tuple) else ()
    cause = next((each for each in (error, *arguments) if isinstance(each, _BROKER_ERRORS)), None)
    if cause and record.name.startswith(("celery.", "kombu.", logger.name)):
        place = urlsplit(settings.REDIS_URL).netloc.rpartition("@")[2]
        said = f"Redis at {place} (REDIS_URL) cannot be used: {first_line(cause).rstrip('.')}."
        _reword(record, f"{said} Requests and decisions are saved, and runs go on when it is back.")
        return "broker"
    is_refused = any(isinstance(each, psycopg.OperationalError | OperationalError) for each in arguments)
    if is_refused and record.name in ("psycopg.pool", "signoff.imports"):
        _reword(record, record.getMessage().partition("\n")[0])
        return record.name
    is_retried = record.name in _RETRYING and record.levelno == logging.WARNING and not error
    return str(record.msg) if is_retried and " is away" in str(record.msg) else None


def _reword(record: logging.LogRecord, message: str) -> None:
    record.msg, record.args, record.exc_info, record.exc_text = message, (), None, None
