"""Appending to a tenant's hash chain."""

import hashlib
import json
import re
import secrets
from datetime import UTC, datetime
from typing import NamedTuple, Self
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from runner.errors import Invalid
from runner.graph import encoding
from runner.graph.encoding import Json
from runner.models import AuditEntry, Member, Run
from runner.models.fields import storable
from runner.store import clock
from runner.store.sql import batch, rows, statements
from runner.store.sql.locks import Locks
from runner.store.sql.queries import compiled

ERASURE = "run.erased"
CONTENT = ("comment", "reason", "answer", "edit")  # the details that go when their run is erased
_CHAINS = Locks(b"audt")


class Head(NamedTuple):
    """An entry's number and hash, which vouch for it and for every entry before it."""

    number: int
    hash: str

    def __str__(self) -> str:
        return f"{self.number}:{self.hash}"

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"([0-9]{1,18}):([0-9a-f]{64})", text.strip().lower())
        if found is None or (int(found[1]) == 0 and found[2] != EMPTY.hash):
            raise Invalid("A head is an entry's number, a colon and its 64-character hash, as `audit verify` prints.")
        return cls(int(found[1]), found[2])


EMPTY = Head(0, "0" * 64)


def record(tenant_id: int, action: str, /, *, by: Member | str, run: Run | None = None, **detail: Json) -> None:
    """Call it last in the transaction that makes the change. `by` is text where no member acted: "command line".

    Free text about a run belongs under one of the names in `CONTENT`. Any other detail is kept for ever.
    """
    entry = rows.new(AuditEntry, tenant_id=tenant_id, actor=storable(str(by)), action=action, run_id=run and run.pk)
    content = {name: detail.pop(name) for name in CONTENT if run and name in detail}
    if values := {name: value for name, value in content.items() if value is not None and value != ""}:
        # Without the salt, a short comment could be guessed from its digest after it was erased.
        entry.content = {"salt": secrets.token_hex(16), "values": values}
        entry.content_digest = digest(encoding.dumps(entry.content))
    entry.detail = detail
    with transaction.atomic(savepoint=False):
        last = _locked_head(tenant_id)
        entry.number, entry.at = last.number + 1, clock.now()
        entry.hash = link(last.hash, entry, encoding.dumps(detail))
        batch.save(entry)


def head(tenant_id: int) -> Head:
    return next((Head(*last) for last in _last(tenant_id)), EMPTY)


@compiled
def _last(tenant_id: int) -> QuerySet[AuditEntry, tuple[int, str]]:
    return AuditEntry.objects.filter(tenant_id=tenant_id).order_by("-number").values_list("number", "hash")[:1]


def forget(run_id: UUID) -> None:
    """Remove the free text of a run's entries. The chain verifies only if an `ERASURE` entry follows."""
    AuditEntry.objects.filter(run_id=run_id, content__isnull=False).update(content=None)


def link(previous: str, entry: AuditEntry, detail: str) -> str:
    """The hash of `entry`, whose detail is stored as the text `detail`."""
    at = entry.at.astimezone(UTC).isoformat(timespec="microseconds") if isinstance(entry.at, datetime) else None
    what = [entry.actor, entry.action, str(entry.run_id or ""), detail, entry.content_digest]
    return digest(json.dumps([previous, entry.tenant_id, entry.number, at, *what], default=repr))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _locked_head(tenant_id: int) -> Head:
    """The lock is a statement of its own, so that the next one sees what the last holder committed.

    On SQLite, every transaction already has the whole database.
    """
    if (read := _last.request(tenant_id)) is None:
        return head(tenant_id)
    _, last = statements.execute(_CHAINS.request(tenant_id), read)
    return Head(*last[0]) if last else EMPTY
