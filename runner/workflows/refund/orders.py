"""The orders that refunds are checked against."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.utils import timezone
from pydantic import Field, StringConstraints, field_validator

from runner import money
from runner.workflows.refund.models import Order, Reading
from runner.workflows.refund.state import Currency, Money, Name

UPDATED = ["customer", "email", "paid_at", "payment_id"]


class OrderRow(Money):
    order: Name
    customer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    paid_at: datetime
    amount: Decimal = Field(ge=0)
    currency: Currency
    email: str = ""
    payment_id: Name | None = None

    @field_validator("customer")
    @classmethod
    def _is_one_line(cls, customer: str) -> str:
        # Persian and Indic names, and emoji, are written with these joiners.
        if not customer.replace("\u200c", "").replace("\u200d", "").isprintable():
            raise ValueError("must not hold control characters or line breaks")
        return customer

    @field_validator("email")
    @classmethod
    def _is_an_address(cls, email: str) -> str:
        try:
            if email:
                validate_email(email)
        except ValidationError:
            raise ValueError(f"{email!r} is not an email address") from None
        return email


def find(tenant: str, number: str) -> Order | None:
    return Order.objects.filter(tenant__slug=tenant, number=number).first()


def keep_as_read(order: Order, run_id: UUID) -> None:
    """Bring `order` up to date, and have it stay so until the run is over."""
    # Its foreign key waits for a load that has the order locked, and any later load sees it.
    Reading.objects.bulk_create([Reading(order=order, run_id=run_id)], ignore_conflicts=True)
    order.refresh_from_db()


@transaction.atomic
def save(tenant_id: int, rows: Sequence[OrderRow], *, dry_run: bool = False) -> dict[int, str]:
    """Add or update orders, and say by index why each of the others was left alone."""
    given = [_order(tenant_id, row) for row in rows]
    known = Order.objects.filter(tenant_id=tenant_id, number__in=[row.order for row in rows]).order_by("number")
    if not dry_run:  # added first and then locked, so that of two loads at once, one is checked against the other
        firsts = {order.number: order for order in reversed(given)}
        Order.objects.bulk_create([firsts[number] for number in sorted(firsts)], ignore_conflicts=True)
        known = known.select_for_update()
    orders = {order.number: order for order in known}
    readings = Reading.objects.filter(order__in=orders.values()).exclude(run__status__in=["done", "cancelled"])
    readers = dict(readings.values_list("order__number", "run_id"))
    refused, changed = {}, {}
    for index, new in enumerate(given):
        order = orders.setdefault(new.number, new)
        if reason := _objection(order, new, readers.get(order.number)):
            refused[index] = reason
        elif news := {name: to for name in UPDATED if (to := getattr(new, name)) and to != getattr(order, name)}:
            vars(order).update(news)
            changed[order.number] = order
    if not dry_run:
        Order.objects.bulk_update(changed.values(), UPDATED)
    return refused


def _objection(order: Order, new: Order, reader: UUID | None) -> str:
    """What an order paid never changes: refunds may have been approved or paid against it. A blank may be filled."""

    def differs(name: str) -> bool:
        was, now = getattr(order, name), getattr(new, name)
        return bool(was and now and was != now)

    if (order.units, order.currency) != (new.units, new.currency):
        return f"Order {order.number} is already loaded as {money.display(order.amount, order.currency)}."
    if differs("payment_id"):
        return f"Order {order.number} is already loaded with the payment {order.payment_id}."
    if reader and (names := " and ".join(filter(differs, UPDATED))):
        return f"Order {order.number} has a refund under way. To change its {names}, finish or cancel run {reader}."
    return ""


def _order(tenant_id: int, row: OrderRow) -> Order:
    return Order(
        tenant_id=tenant_id,
        number=row.order,
        customer=row.customer,
        email=row.email,
        paid_at=row.paid_at if timezone.is_aware(row.paid_at) else timezone.make_aware(row.paid_at),
        units=money.to_minor(row.amount, row.currency),
        currency=row.currency,
        payment_id=row.payment_id or "",
    )
