"""The orders that refunds are checked against."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.utils import timezone
from pydantic import Field, StringConstraints, field_validator

from runner import money
from runner.workflows.refund.models import Order
from runner.workflows.refund.state import Currency, Money, Name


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


def save(tenant_id: int, rows: Sequence[OrderRow], *, dry_run: bool = False) -> dict[int, str]:
    """Add or update orders, and say by index why each of the others was left alone.

    What an order paid is never changed: refunds may have been approved or paid against it.
    """
    known = Order.objects.filter(tenant_id=tenant_id, number__in=[row.order for row in rows])
    orders, refused = {order.number: order for order in known}, {}
    for index, row in enumerate(rows):
        earlier = orders.get(row.order)
        if earlier and (earlier.amount, earlier.currency) != (row.amount, row.currency):
            refused[index] = (
                f"Order {row.order} is already loaded as {money.display(earlier.amount, earlier.currency)}."
            )
        elif earlier and earlier.payment_id and row.payment_id not in (None, earlier.payment_id):
            refused[index] = f"Order {row.order} is already loaded with the payment {earlier.payment_id}."
        else:
            orders[row.order] = _order(tenant_id, row, earlier)
    if dry_run:
        return refused
    Order.objects.bulk_create(
        [order for order in orders.values() if order.pk is None],
        update_conflicts=True,
        unique_fields=["tenant", "number"],
        update_fields=["customer", "email", "paid_at", "payment_id"],
    )
    return refused


def _order(tenant_id: int, row: OrderRow, earlier: Order | None) -> Order:
    return Order(
        tenant_id=tenant_id,
        number=row.order,
        customer=row.customer,
        email=row.email or (earlier.email if earlier else ""),
        paid_at=row.paid_at if timezone.is_aware(row.paid_at) else timezone.make_aware(row.paid_at),
        units=money.to_minor(row.amount, row.currency),
        currency=row.currency,
        payment_id=row.payment_id or (earlier.payment_id if earlier else ""),
    )
