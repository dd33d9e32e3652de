"""Putting off a transaction's writes, so that they go as one statement.

They are sent before any statement that could tell the difference, so code may read what it has just saved.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models

from runner.store import writes
from runner.store.statements import Statement
from runner.store.writes import Write


class _Batch:
    """One of the connection's execute wrappers, which see every statement first."""

    def __init__(self) -> None:
        self.pending: dict[object, Write] = {}

    def __call__(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        tables = (write.row._meta.db_table for write in self.pending.values())
        if not isinstance(sql, Statement) or any(table in sql for table in tables):
            self.flush()
        return execute(sql, *rest)

    def add(self, write: Write) -> None:
        row = write.row
        identity = id(row) if row.pk is None else (type(row), row.pk)
        earlier = self.pending.get(identity)
        if earlier and earlier.row is not row:  # one statement cannot write a row twice
            self.flush()
        elif earlier:
            both = earlier.columns and write.columns and writes.columns_of(type(row), earlier.columns + write.columns)
            write = Write(row, both)
        self.pending[identity] = write

    def flush(self) -> None:
        if self.pending:
            due, self.pending = list(self.pending.values()), {}
            writes.send(due)


@contextmanager
def gathering() -> Iterator[None]:
    """Enter it just inside a transaction: on an exception, what has not been sent is dropped."""
    connection = connections[DEFAULT_DB_ALIAS]
    if outer := _current():
        outer.flush()
    batch = _Batch()
    with connection.execute_wrapper(batch):
        yield
        batch.flush()


def save(row: models.Model, *fields: str) -> None:
    """Insert a new row, or update `fields`, by default all. Outside `gathering`, at once."""
    write = Write(row, None if row._state.adding else writes.columns_of(type(row), fields))
    if batch := _current():
        batch.add(write)
    else:
        writes.send([write])
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def _current() -> _Batch | None:
    wrappers = connections[DEFAULT_DB_ALIAS].execute_wrappers
    return next((wrapper for wrapper in reversed(wrappers) if isinstance(wrapper, _Batch)), None)
