"""A list's count and totals. Only its head is read, so a long list costs no more than a short one."""

from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

from django.db.models import QuerySet

from runner.models import Ticket
from runner.models.ticket import TicketStatus

COUNTED = 1_000


@dataclass(frozen=True)
class Tally:
    ids: list[UUID]  # of the tickets that were counted, in the list's order
    totals: dict[str, Decimal]  # by currency, of those that are open or approved: a refusal moves no money
    currencies: set[str]
    has_more: bool

    @classmethod
    def of(cls, tickets: QuerySet[Ticket], at_least: int = 0) -> "Tally":
        most, totals = max(COUNTED, at_least), dict[str, Decimal]()
        head = list(tickets.values_list("pk", "currency", "amount", "status", "void")[: most + 1])
        for _, currency, amount, status, void in head[:most]:
            if amount is not None and status in (TicketStatus.OPEN, TicketStatus.APPROVED) and not void:
                totals[currency] = totals.get(currency, 0) + amount
        ids, currencies = [row[0] for row in head[:most]], {row[1] for row in head}
        return cls(ids, dict(sorted(totals.items())), currencies, len(head) > most)

    @property
    def count(self) -> int:
        return len(self.ids)

    @property
    def sums(self) -> list[tuple[str, Decimal]]:
        """For templates, where `totals.items` would find a currency that a graph had called "items"."""
        return list(self.totals.items())


def first_currencies(tickets: QuerySet[Ticket]) -> tuple[set[str], bool]:
    """Those at the head of the list, and whether it goes on."""
    head = list(tickets.values_list("currency", flat=True)[: COUNTED + 1])
    return set(head), len(head) > COUNTED
