"""A lock on a member's authority, between taking it away and leaving something behind that rests on it.

Those who rely on it never wait for it, so they may hold a run. On SQLite, every transaction has the whole database.
"""

from runner.store.sql import statements
from runner.store.sql.statements import Statement

_LOCKS = 0x6D656D62  # the first half of every member's advisory lock
_TAKE = Statement("SELECT pg_advisory_xact_lock($1::integer, $2::integer)")
_SHARE = Statement("SELECT pg_try_advisory_xact_lock_shared($1::integer, $2::integer)")


def take(member_id: int) -> None:
    """Wait for the transactions that rely on the member, and keep others from doing so until this one ends."""
    if statements.on_postgresql():
        statements.execute((_TAKE, [_LOCKS, member_id % 2**31]))


def share(member_id: int) -> bool:
    """Keep `take` waiting until this transaction ends. False if it came first."""
    return not statements.on_postgresql() or bool(statements.execute((_SHARE, [_LOCKS, member_id % 2**31]))[0][0][0])
