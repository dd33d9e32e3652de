"""The refund policy, and the rule that applies it. Neither a customer's text nor a model's output reaches it."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from runner import Allow, Call, Deny, Rule, at_most, money
from runner.workflows.refund import orders, settlements
from runner.workflows.refund.models import Limits, Order
from runner.workflows.refund.state import Policy

TIME_TO_DECIDE = timedelta(days=2)


@dataclass(frozen=True)
class Standing:
    """An order's payment, and its refunds other than the one in hand."""

    paid: Decimal
    refunded: Decimal  # with those whose outcome is unknown
    pending: Decimal

    @property
    def remaining(self) -> Decimal:
        return self.paid - self.refunded


def current(tenant: str, currency: str) -> Policy:
    limits = Limits.objects.filter(tenant__slug=tenant, currency=currency).order_by("-version").first()
    if limits is None:
        return Policy(version=1, currency=currency, two_signers_from=Decimal(1000), window_days=90)
    return Policy(
        version=limits.version,
        currency=currency,
        two_signers_from=money.from_minor(limits.two_signers_from, currency),
        window_days=limits.window_days,
    )


def standing(call: Call, order: Order) -> Standing:
    others = call.related()
    failed = settlements.failed_among([other.key for other in others])
    amounts = [(other.status == "pending", other.args["amount"]) for other in others if other.key not in failed]
    return Standing(
        paid=order.amount,
        refunded=sum((amount for is_pending, amount in amounts if not is_pending), Decimal(0)),
        pending=sum((amount for is_pending, amount in amounts if is_pending), Decimal(0)),
    )


def objection(amount: Decimal, currency: str, *, remaining: Decimal, paid_in: str) -> str:
    """Why nobody may approve this refund, if that is so."""
    if currency != paid_in:
        return f"The order was paid in {paid_in}, not {currency}."
    try:
        money.exact(amount, currency)
    except ValueError as error:
        return f"{error}."
    if amount > remaining:
        return f"{money.display(amount, currency)} is more than the {money.display(remaining, currency)} that remains."
    return ""


def rule(call: Call, order: str, amount: Decimal, currency: str) -> Rule | Allow | Deny:
    payment = orders.find(call.tenant, order)
    if payment is None:
        return Deny(f"There is no order {order}.")
    policy, others = current(call.tenant, payment.currency), standing(call, payment)
    if reason := objection(amount, currency, remaining=others.remaining, paid_in=payment.currency):
        return Deny(reason, version=policy.version)
    total = amount + others.refunded + others.pending
    is_large = total >= policy.two_signers_from
    reason = "Every refund needs a signature from finance."
    if is_large:
        reason = f"Refunds of {money.display(policy.two_signers_from, currency)} or more need two signatures"
        reason += ", one from a finance lead."
        if amount < policy.two_signers_from:
            reason += f" With the order's other refunds, this one comes to {money.display(total, currency)}."
    return Rule(
        "finance",
        signers=2 if is_large else 1,
        including="finance_lead" if is_large else None,
        expires_in=TIME_TO_DECIDE,
        editable={"amount": at_most},
        version=policy.version,
        reason=reason,
    )
