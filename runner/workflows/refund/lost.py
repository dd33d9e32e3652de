"""Refunds that the provider made for Signoff, and that a restore from a backup has made the database forget."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from runner import money
from runner.workflows.refund import providers
from runner.workflows.refund.models import Order, Settlement
from runner.workflows.refund.providers.base import Made

MARGIN = timedelta(days=1)  # for a backup's time that was given in the wrong zone, or as that of its end


@dataclass(frozen=True)
class Lost:
    refund: Made
    orders: list[Order]  # of its payment. None, if the order was loaded after the backup


def find(tenant: str, backup_at: datetime) -> list[Lost] | None:
    """Ask the provider, and have each refund count against its order. None if the provider cannot say."""
    made = providers.for_tenant(tenant).made_since(tenant, backup_at - MARGIN)
    if made is None:
        return None
    found = []
    for refund in made:
        if not Settlement.objects.filter(tenant__slug=tenant, reference=refund.receipt.reference).exists():
            orders = list(Order.objects.filter(tenant__slug=tenant, payment_id__in=refund.payment_ids))
            for order in orders:
                _note(order, refund)
            found.append(Lost(refund, orders))
    return found


def _note(order: Order, refund: Made) -> None:
    receipt = refund.receipt
    order.lost_refunds.pop(receipt.reference, None)
    if receipt.status != "failed":
        units = money.to_minor(receipt.amount, order.currency)
        order.lost_refunds[receipt.reference] = {"run": str(refund.run_id), "units": units}
    order.save(update_fields=["lost_refunds"])
