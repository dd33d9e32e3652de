"""Running a hot statement on PostgreSQL, which parses and plans it once for each connection.

Django's own cursor sends finished text, and planning that costs more than a step's whole work.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models

from runner.graph import encoding
from runner.models.fields import AmountField, JsonField, ProseField, storable

_PLAIN = (models.TextField, models.UUIDField, models.IntegerField, models.BooleanField, models.DateTimeField)


class Statement(str):
    """SQL with `$1` placeholders that this package wrote, and which so names every table that it touches."""


def execute(sql: Statement, values: list[Any]) -> list[tuple[Any, ...]]:
    from psycopg import RawCursor  # a project on SQLite should not wait for this import

    connection = connections[DEFAULT_DB_ALIAS]
    connection.close_if_health_check_failed()
    connection.ensure_connection()
    wrap = connection.make_debug_cursor if connection.queries_logged else connection.make_cursor
    with connection.wrap_database_errors:
        cursor: Any = RawCursor(connection.connection)
    wrap(cursor).execute(sql, values)
    if connection.queries_logged:  # psycopg keeps no text of a prepared statement for Django to log
        connection.queries_log[-1]["sql"] = sql
    return list(cursor.fetchall())


def sender(field: "models.Field[Any, Any]") -> Callable[[Any], Any]:
    """How a value of this field, other than None, is sent: as text, so that a statement's types never vary."""
    if isinstance(field, JsonField):
        return encoding.dumps
    if isinstance(field, ProseField):
        return lambda text: storable(str(text))
    if isinstance(field, AmountField):
        return lambda amount: str(field.get_prep_value(amount)) if amount else "0"
    if isinstance(field, models.DurationField):
        return lambda span: f"{span // timedelta(microseconds=1)} microseconds"
    if isinstance(field, models.ForeignKey):
        return sender(field.target_field)
    if isinstance(field, _PLAIN):
        return str
    return lambda value: field.get_db_prep_save(value, connections[DEFAULT_DB_ALIAS])
