"""What PostgreSQL does for the statements that some code sends."""

from contextlib import contextmanager
from dataclasses import dataclass

from django.db import connection
from psycopg import RawCursor

from runner.store.sql.statements import Statement


@dataclass
class Plan:
    sql: str
    rows: int  # read from tables and indexes, kept or not
    indexes: set
    ms: float


@contextmanager
def explained():
    """Yields a list which, on leaving, holds a plan for each SELECT that was sent."""
    sent, plans = [], []

    def note(execute, sql, params, many, context):
        if "clock_timestamp" not in sql:  # the clock is read every half minute, whatever is going on
            sent.append((sql, params))
        return execute(sql, params, many, context)

    with connection.execute_wrapper(note):
        yield plans
    plans += [_plan(sql, params) for sql, params in sent if sql.lstrip("( \n").startswith("SELECT")]


def _plan(sql, params):
    with RawCursor(connection.connection) if isinstance(sql, Statement) else connection.cursor() as cursor:
        cursor.execute(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {sql}", params)
        (found,) = cursor.fetchone()[0]
    scans = [node for node in _nodes(found["Plan"]) if "Relation Name" in node or "Index Name" in node]
    rows = sum((node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"] for node in scans)
    return Plan(sql, rows, {node["Index Name"] for node in scans if "Index Name" in node}, found["Execution Time"])


def _nodes(node):
    yield node
    for child in node.get("Plans", ()):
        yield from _nodes(child)
