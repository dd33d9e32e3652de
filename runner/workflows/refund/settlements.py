"""Keeping track of what became of each refund that a provider accepted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

from django.db.models import Q

from runner import Report
from runner.workflows.refund import providers
from runner.workflows.refund.models import Settlement
from runner.workflows.refund.state import Receipt

# News may come out of order, so a refund only ever moves forward.
EARLIER = {"pending": [], "succeeded": ["pending"], "failed": ["pending", "succeeded"]}
_read: ContextVar[Mapping[UUID, Settlement | None]] = ContextVar("settlements")


def note(tenant_id: int, run_id: UUID, receipt: Receipt, *, provider: str, is_test_money: bool) -> bool:
    """Record a receipt. True if it was news."""
    now = {"status": receipt.status, "failure": receipt.failure}
    first = {
        "tenant_id": tenant_id,
        "provider": provider,
        "reference": receipt.reference,
        "is_test_money": is_test_money,
    }
    if Settlement.objects.filter(tenant_id=tenant_id, reference=receipt.reference).exclude(run_id=run_id).exists():
        return False  # a fork is following its origin's refund
    _, is_new = Settlement.objects.get_or_create(run_id=run_id, defaults=first | now)
    # By reference too: the failure of another refund that carries the same key must not mark this one as unpaid.
    same = Settlement.objects.filter(run_id=run_id, reference=receipt.reference)
    return is_new or bool(same.filter(status__in=EARLIER[receipt.status]).update(**now))


def has_failed(run_id: UUID) -> bool:
    return Settlement.objects.filter(run_id=run_id, status="failed").exists()


def void_among(tenant: str, run_ids: list[UUID]) -> set[UUID]:
    """The runs whose refunds took nothing from what the tenant's provider holds: they failed, or were another's."""
    if not run_ids:
        return set()
    void = Q(status="failed") | ~Q(provider=providers.name_for(tenant))
    return set(Settlement.objects.filter(void, run_id__in=run_ids).values_list("run_id", flat=True))


@contextmanager
def read_together(run_ids: Sequence[UUID]) -> Iterator[None]:
    """Inside it, the reports on these runs cost one query between them."""
    before = _read.set(dict.fromkeys(run_ids) | Settlement.objects.in_bulk(run_ids))
    try:
        yield
    finally:
        _read.reset(before)


def report(run_id: UUID, receipt: Receipt) -> Report:
    """With no settlement, `receipt` is all that is known: an operator recorded the refund as done."""
    read = _read.get({})
    settlement = read[run_id] if run_id in read else Settlement.objects.filter(run_id=run_id).first()
    known = settlement or receipt
    reference = f"Reference {known.reference}." + (" Test money." if settlement and settlement.is_test_money else "")
    if known.status == "failed":
        return Report("failed", "Payment failed", f"{known.failure} {reference}".strip())
    if known.status == "pending":
        return Report("pending", "Sent", f"The provider has not settled it yet. {reference}")
    return Report("done", "Paid", reference)
