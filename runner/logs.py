"""Log records that say which run they are about, whoever's logger made them."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

FIELDS = ("run_id", "tenant", "graph")
# The threads of tools and branches start with a copy of it.
_about: ContextVar[Mapping[str, str]] = ContextVar("logs_about", default=MappingProxyType({}))


@contextmanager
def about(**fields: str) -> Iterator[None]:
    before = _about.set({**_about.get(), **fields})
    try:
        yield
    finally:
        _about.reset(before)


class RunFilter(logging.Filter):
    """Gives each record the `FIELDS`, empty outside a run. It belongs on a handler, which sees every logger's."""

    def filter(self, record: logging.LogRecord) -> bool:
        vars(record).update(dict.fromkeys(FIELDS, "") | _known(record) | dict(_about.get()))
        return True


class PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        known = " ".join(f"{name}={value}" for name, value in _known(record).items())
        source = f"{record.name} [{known}]" if known else record.name
        return f"{self.formatTime(record)} {record.levelname} {source}: {record.message}"


class JsonFormatter(logging.Formatter):
    """One line a record. Other `extra` fields are left out, since nothing masks them."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname, "logger": record.name, "message": record.getMessage()}
        if record.exc_text or record.exc_info:  # a filter may have left a masked text
            line["exception"] = record.exc_text or self.formatException(record.exc_info or (None, None, None))
        if record.stack_info:
            line["stack"] = record.stack_info
        return json.dumps(line | _known(record))


def _known(record: logging.LogRecord) -> dict[str, str]:
    return {name: str(value) for name in FIELDS if (value := getattr(record, name, ""))}
