"""A lock on the text of a tenant's letters, between those who write it and those who erase it.

An erasure takes it after its runs and before the audit chain. A writer never waits for it.
On SQLite, every transaction has the whole database.
"""

from runner.store.sql import statements
from runner.store.sql.statements import Statement

_LOCKS = 0x6C657474  # the first half of every tenant's advisory lock
_TAKE = Statement("SELECT pg_advisory_xact_lock($1::integer, $2::integer)")
_TRY = Statement("SELECT pg_try_advisory_xact_lock($1::integer, $2::integer)")


def take(tenant_id: int) -> None:
    """Wait for it, and hold it until this transaction ends."""
    if statements.on_postgresql():
        statements.execute((_TAKE, [_LOCKS, tenant_id % 2**31]))


def take_if_free(tenant_id: int) -> bool:
    return not statements.on_postgresql() or bool(statements.execute((_TRY, [_LOCKS, tenant_id % 2**31]))[0][0][0])
