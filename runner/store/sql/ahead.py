"""Reading ahead: sending the reads that some code is about to make in one round trip.

It is only a hint. Rows that were read ahead are dropped as soon as anything else is sent, or a write to one of their
tables is put off, so a query never gets older rows than those of the statement before it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

from runner.store.sql import statements
from runner.store.sql.statements import Request, Rows


class _Ahead:
    """One of the connection's execute wrappers."""

    def __init__(self, found: list[tuple[Request, Rows]]) -> None:
        self.found = found

    def __call__(self, execute: Callable[..., Any], *args: Any) -> Any:
        self.found = []
        return execute(*args)


@contextmanager
def reading(requests: Sequence[Request | None]) -> Iterator[None]:
    """Give the requests in the order that the code will make them. Those that are None are left out."""
    wanted = [request for request in requests if request]
    if len(wanted) < 2:
        yield
        return
    found = list(zip(wanted, statements.execute(*wanted), strict=True))
    with connections[DEFAULT_DB_ALIAS].execute_wrapper(_Ahead(found)):
        yield


def rows(connection: Any, request: Request) -> Rows:
    """The rows that were read ahead, or else fresh ones."""
    for ahead in _all(connection):
        for index, (read, found) in enumerate(ahead.found):
            if read == request:
                del ahead.found[: index + 1]  # those before it are older than what the code has now seen
                return found
    return statements.execute(request)[0]


def forget(connection: Any, table: str) -> None:
    for ahead in _all(connection):
        ahead.found = [(request, found) for request, found in ahead.found if table not in request[0]]


def _all(connection: Any) -> list[_Ahead]:
    return [wrapper for wrapper in connection.execute_wrappers if isinstance(wrapper, _Ahead)]
