"""The hot write: update a run at a given epoch and add rows, all or nothing."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models, transaction

from runner.models import Run, Switch

Shape = tuple[tuple[type[models.Model], int], ...]
_MOST_ROWS = 50  # more than this are rare, and not worth a statement of their own shape


def write(
    run: Run, epoch: int, columns: Mapping[str, Any], rows: Sequence[models.Model], barred: Sequence[str] = ()
) -> frozenset[str] | None:
    """Returns what the tenant has switched off, which so costs no query of its own.

    None, with nothing written, if the run is no longer at `epoch` or one of `barred` is switched off.
    """
    tables: dict[type[models.Model], list[models.Model]] = {}
    for row in rows:
        tables.setdefault(type(row), []).append(row)
    columns = columns or {"epoch": epoch}
    if connections[DEFAULT_DB_ALIAS].vendor == "postgresql" and len(rows) <= _MOST_ROWS:
        return _in_one_statement(run.pk, epoch, columns, tables, barred)
    with transaction.atomic():
        off = switched_off(run)
        if not off.isdisjoint(barred) or not Run.objects.filter(pk=run.pk, epoch=epoch).update(**columns):
            return None
        for model, batch in tables.items():
            model._default_manager.bulk_create(batch)
        return off


def switched_off(run: Run) -> frozenset[str]:
    return frozenset(Switch.objects.filter(tenant_id=run.tenant_id).values_list("target", flat=True))


def _in_one_statement(
    run_id: UUID,
    epoch: int,
    columns: Mapping[str, Any],
    tables: dict[type[models.Model], list[models.Model]],
    barred: Sequence[str],
) -> frozenset[str] | None:
    """A third of the cost of the ORM's transaction, and a worker frozen halfway holds no lock."""
    connection = connections[DEFAULT_DB_ALIAS]
    values = [_fields(Run)[name].get_db_prep_save(value, connection) for name, value in columns.items()]
    values += [run_id, epoch, list(barred)]
    for model, rows in tables.items():
        fields = _fields(model).items()
        values += [field.get_db_prep_save(getattr(row, name), connection) for row in rows for name, field in fields]
    with connection.cursor() as cursor:
        cursor.execute(_sql(tuple(columns), tuple((model, len(rows)) for model, rows in tables.items())), values)
        written = cursor.fetchone()
    for row in (row for rows in tables.values() for row in rows):
        row._state.adding = not written
    return frozenset(written[0]) if written else None


@lru_cache
def _fields(model: type[models.Model]) -> dict[str, "models.Field[Any, Any]"]:
    return {field.attname: field for field in model._meta.concrete_fields if field is not model._meta.auto_field}


@lru_cache(maxsize=512)
def _sql(columns: tuple[str, ...], shape: Shape) -> str:
    connection = connections[DEFAULT_DB_ALIAS]
    assignments = ", ".join(f'"{column}" = %s' for column in columns)
    runs, off = Run._meta.db_table, f"SELECT target FROM {Switch._meta.db_table} WHERE tenant_id = run.tenant_id"
    allowed = f"id = %s AND epoch = %s AND NOT EXISTS ({off} AND target = ANY(%s::text[]))"
    parts = [f"fence AS (UPDATE {runs} run SET {assignments} WHERE {allowed} RETURNING tenant_id)"]
    for model, count in shape:
        fields, table = _fields(model).values(), model._meta.db_table
        names = ", ".join(f'"{field.column}"' for field in fields)
        rows = ", ".join(["(" + ", ".join(f"%s::{field.db_type(connection)}" for field in fields) + ")"] * count)
        parts.append(f"new_{table} AS (INSERT INTO {table} ({names}) SELECT v.* FROM fence, (VALUES {rows}) v)")
    return f"WITH {', '.join(parts)} SELECT ARRAY({off}) FROM fence run"
