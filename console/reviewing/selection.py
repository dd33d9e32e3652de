"""Which tickets the inbox lists, and in what order. All of it is in the URL."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.http import QueryDict

from runner import money
from runner.delegations import Authority
from runner.models import Ticket
from runner.models.fields import storable
from runner.models.ticket import SIZE, TicketStatus
from runner.store import clock
from runner.tickets import eligibility

VIEWS = {"mine": "Waiting for me", "all": "All of my roles", "decided": "Decided"}
SORTS = {  # the column, and whether the largest comes first
    "": ("expires_at", False),
    "largest": ("size", True),
    "smallest": ("size", False),
    "newest": ("id", True),  # which starts with the time
}
ONLY = {
    "routine": ("Routine", Q(is_flagged=False, is_referred=False)),
    "flagged": ("Flagged", Q(is_flagged=True)),
    "cosign": ("Needs several signers", Q(signers__gt=1)),
    "escalated": ("Escalated", Q(escalated_at__isnull=False)),
}


@dataclass(frozen=True)
class Selection:
    view: str
    q: str = ""
    only: str = ""
    currency: str = ""
    up_to: str = ""
    sort: str = ""

    @classmethod
    def parse(cls, query: QueryDict, who: Authority) -> "Selection":
        """A value that means nothing is dropped, so an old or mistyped link still opens the inbox."""

        def among(name: str, known: object) -> str:
            return value if isinstance(known, dict) and (value := query.get(name, "")) in known else ""

        view = among("view", VIEWS) or ("mine" if who.roles else "all")
        q, currency, up_to = (storable(query.get(name, "")).strip()[:200] for name in ("q", "currency", "up_to"))
        return cls(view, q, among("only", ONLY), currency, up_to, among("sort", SORTS))

    @cached_property
    def query(self) -> str:
        return urlencode({name: value for name, value in asdict(self).items() if value})

    @property
    def is_filtered(self) -> bool:
        return any([self.q, self.only, self.currency, self.up_to])

    @property
    def ceiling(self) -> Decimal | None:
        with suppress(InvalidOperation):
            if (amount := Decimal(self.up_to)).copy_abs() < money.LARGEST:
                return amount
        return None

    def _unfiltered(self, who: Authority) -> QuerySet[Ticket]:
        tickets = who.visible_tickets()
        if self.view == "decided":
            return tickets.exclude(status=TicketStatus.OPEN)
        tickets = tickets.filter(status=TicketStatus.OPEN, expires_at__gt=clock.now())
        return tickets.filter(eligibility.awaits(who)) if self.view == "mine" else tickets

    def tickets(self, who: Authority) -> QuerySet[Ticket]:
        conditions = [Q(search_text__contains=word) for word in self.q.casefold().split()[:10]]
        conditions += [ONLY[self.only][1]] if self.only else []
        conditions += [Q(currency=self.currency)] if self.currency else []
        conditions += [Q(amount__lte=self.ceiling)] if self.ceiling is not None else []
        return self._ordered(self._unfiltered(who).filter(*conditions))

    def neighbour(self, who: Authority, ticket: Ticket, *, before: bool = False) -> Ticket | None:
        """The ticket listed next to this one, which need not be in the list any more itself."""
        column, is_descending = self._order
        value = ticket.amount or 0 if column == "size" else getattr(ticket, column)
        if value is None:
            return None
        beyond = "lt" if is_descending != before else "gt"
        rest = (self.tickets(who).reverse() if before else self.tickets(who)).only("pk")
        # Asked apart, since an index can answer each of the two but not their OR.
        tied = rest.filter(**{column: value}).filter(**{f"pk__{beyond}": ticket.pk})
        return tied.first() or rest.filter(**{f"{column}__{beyond}": value}).first()

    @property
    def _order(self) -> tuple[str, bool]:
        return ("decided_at", True) if self.view == "decided" and not self.sort else SORTS[self.sort]

    def _ordered(self, tickets: QuerySet[Ticket]) -> QuerySet[Ticket]:
        column, is_descending = self._order
        sign = "-" if is_descending else ""
        sized: QuerySet[Ticket] = tickets.alias(size=SIZE)
        return sized.order_by(f"{sign}{column}", f"{sign}pk")
