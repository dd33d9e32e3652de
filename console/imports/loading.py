"""Acting on checked rows. Both jobs can be cut off and done again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from django.db import transaction

from console.imports.tables import Row
from runner import Graph, runs
from runner.errors import SignoffError
from runner.models import Member, Tenant
from runner.workflows.refund import orders

T = TypeVar("T")


@dataclass
class Tally:
    started: int = 0
    repeated: int = 0
    refused: dict[int, str] = field(default_factory=dict)  # by line


def start_runs(graph: Graph[Any], requester: Member, rows: Iterable[Row[Any]]) -> Tally:
    tally = Tally()
    for row in rows:
        try:
            run = runs.start(graph, row.value, tenant=requester.tenant, by=requester, key=row.key)
        except SignoffError as error:
            tally.refused[row.line] = error.message
        else:
            tally.repeated += run.is_repeat
            tally.started += not run.is_repeat
    return tally


def load_orders(tenant: Tenant, rows: Iterable[Row[orders.OrderRow]]) -> dict[int, str]:
    """By line, why an order was left as it was."""
    refused: dict[int, str] = {}
    for batch in _batches(rows, 500):
        with transaction.atomic():
            reasons = orders.save(tenant.pk, [row.value for row in batch])
        refused |= {batch[index].line: reason for index, reason in reasons.items()}
    return refused


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
