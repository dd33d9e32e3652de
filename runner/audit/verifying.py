"""Checking a tenant's chain, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, OuterRef, Q, TextField
from django.db.models.functions import Cast

from runner.audit import chain
from runner.audit.chain import Head
from runner.models import AuditEntry

BATCH = 1_000


@dataclass(frozen=True)
class Finding:
    head: Head  # the last entry that is sound
    problem: str = ""  # names the first that is not


def verify(tenant_id: int, earlier: Head | None = None) -> Finding:
    """Only an `earlier` head, kept outside the database, shows a tail that was cut off or a chain written afresh."""
    sound = chain.EMPTY
    for entry in _entries(tenant_id):
        if problem := _problem(entry, sound, earlier):
            return Finding(sound, problem)
        sound = Head(entry.number, entry.hash)
    if earlier and earlier.number > sound.number:
        return Finding(sound, f"Entry {sound.number + 1} is missing: the log once went on to entry {earlier.number}.")
    return Finding(sound)


def _problem(entry: Any, last: Head, earlier: Head | None) -> str:
    name = f"Entry {entry.number} ({entry.action!r} by {entry.actor!r})"
    if entry.number > last.number + 1:
        return f"Entry {last.number + 1} is missing."
    if entry.hash != chain.link(last.hash, entry, entry.detail_text):
        return f"{name} does not match its hash: it was changed or inserted, or the one before it was rewritten."
    if entry.content_text is not None and chain.digest(entry.content_text) != entry.content_digest:
        return f"{name} has had its text changed."
    if entry.content_text is None and entry.content_digest and not entry.was_erased:
        return f"{name} has lost its text, and no erasure is recorded for its run."
    if earlier and earlier.number == entry.number and earlier.hash != entry.hash:
        return f"{name} does not match the given head: the log was rewritten at or before it, or the head is another's."
    return ""


def _entries(tenant_id: int) -> Iterator[Any]:
    """With their JSON as the stored text, which is what was hashed and may no longer parse."""
    mine = AuditEntry.objects.filter(tenant_id=tenant_id)
    erasures = AuditEntry.objects.filter(run_id=OuterRef("run_id"), number__gt=OuterRef("number"), action=chain.ERASURE)
    rows = mine.defer("detail", "content").annotate(
        detail_text=Cast("detail", TextField()),
        content_text=Cast("content", TextField()),
        # In the same statement, so that an erasure that commits meanwhile is seen whole or not at all.
        was_erased=Q(content__isnull=True) & ~Q(content_digest="") & Exists(erasures),
    )
    rest = rows
    while batch := list(rest.order_by("number")[:BATCH]):
        yield from batch
        rest = rows.filter(number__gt=batch[-1].number)
