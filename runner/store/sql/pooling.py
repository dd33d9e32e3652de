"""Sharing a few PostgreSQL connections among many runs, which mostly wait for providers.

Only the threads that run nodes and tools join the pool. Those that renew leases and sweep must never wait for it.
"""

from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

_pooled: dict[str, Any] = {}


def limit(size: int) -> None:
    """For the whole process, before it takes any run."""
    plain = connections.settings[DEFAULT_DB_ALIAS]
    if connections[DEFAULT_DB_ALIAS].vendor == "postgresql" and "pool" not in plain["OPTIONS"]:
        # The pool's own checks and retries back off for minutes after a restart of the server. `refresh` does not.
        options = plain["OPTIONS"] | {"pool": {"min_size": 1, "max_size": size, "reconnect_timeout": 2}}
        _pooled.update(plain, OPTIONS=options, CONN_MAX_AGE=0, CONN_HEALTH_CHECKS=False)


def let_go() -> None:
    """Call it before anything that may take long. This thread's next query borrows a connection."""
    if not _pooled:
        return
    connection = connections[DEFAULT_DB_ALIAS]
    if not connection.in_atomic_block:
        if connection.connection is not None:  # an event loop's thread has none, and may not even close that
            connection.close()
        connection.settings_dict = _pooled


def refresh() -> None:
    """After an outage, when the idle connections are all dead."""
    connection: Any = connections[DEFAULT_DB_ALIAS]
    if connection.settings_dict is _pooled:
        connection.pool.check()
