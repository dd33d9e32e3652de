"""Locks on things that have no row to lock, each held until its transaction ends.

They are PostgreSQL's advisory locks. On SQLite, every transaction already has the whole database.
"""

from runner.store.sql import statements
from runner.store.sql.statements import Request, Statement

_TAKE = Statement("SELECT pg_advisory_xact_lock($1::integer, $2::integer)")
_TRY = Statement("SELECT pg_try_advisory_xact_lock($1::integer, $2::integer)")
_TRY_SHARING = Statement("SELECT pg_try_advisory_xact_lock_shared($1::integer, $2::integer)")


class Locks:
    """One lock for each id. `kind` is four bytes that no other kind of lock has."""

    def __init__(self, kind: bytes) -> None:
        self._kind = int.from_bytes(kind)

    def take(self, key: int) -> None:
        if statements.on_postgresql():
            statements.execute(self.request(key))

    def take_if_free(self, key: int) -> bool:
        return self._try(_TRY, key)

    def share_if_free(self, key: int) -> bool:
        """Others may share it too, and `take` waits for them all."""
        return self._try(_TRY_SHARING, key)

    def request(self, key: int, statement: Statement = _TAKE) -> Request:
        """For taking it in one round trip with other statements."""
        return statement, [self._kind, key % 2**31]

    def _try(self, statement: Statement, key: int) -> bool:
        return not statements.on_postgresql() or bool(statements.execute(self.request(key, statement))[0][0][0])
