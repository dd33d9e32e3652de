"""What the refund graph needs of whoever pays."""

from decimal import Decimal
from typing import NamedTuple, Protocol

from runner import Call
from runner.workflows.refund.models import Order
from runner.workflows.refund.state import Receipt


class Balance(NamedTuple):
    paid: Decimal
    refunded: Decimal
    elsewhere: Decimal  # the part of `refunded` that Signoff did not send


class Provider(Protocol):
    name: str
    is_test_money: bool

    def balance(self, order: Order) -> Balance:
        """What was paid for the order, and how much of that has been refunded."""

    def refund(self, call: Call, order: Order, amount: Decimal) -> Receipt:
        """Refund once per `call.key`. Raise `Refused` or `TryLater` only if certainly nothing was paid."""

    def find(self, call: Call, order: Order) -> Receipt:
        """The refund that was made with `call.key`. Raises `NotFound`."""

    def follow(self, order: Order, reference: str) -> Receipt:
        """A refund as it stands now."""
