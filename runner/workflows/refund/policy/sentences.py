"""A policy in words, and the difference between two."""

from decimal import Decimal
from difflib import SequenceMatcher
from typing import Literal

from pydantic import BaseModel

from runner import money
from runner.workflows.refund.policy.documents import MONEY_FACTS, Condition, Document, PolicyRule, Signing

SUBJECTS = {
    "amount": "the refund",
    "order_refunds": "the total refunded on the order",
    "share_of_order": "the refund's share of the order",
    "order_age_days": "the order's age",
    "customer_refunds": "the customer's total in 30 days",
    "customer_refund_count": "the customer's number of refunds in 30 days",
    "kind": "the customer's reason",
    "requester": "the person asking",
}
VERBS = {"<": "is under", "<=": "is at most", ">": "is over", ">=": "is at least", "=": "is", "!=": "is not"}
KINDS = {
    "duplicate": "charged twice",
    "damaged": "damaged or faulty",
    "not_received": "not received",
    "wrong_item": "wrong item",
    "cancelled": "cancelled or returned",
    "other": "something else",
}
NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
OTHERWISE = "Any other refund needs one signature from finance."


class Difference(BaseModel):
    """A sentence or a paragraph that one of two policies has, and the other lacks."""

    change: Literal["removed", "added"]
    part: Literal["rules", "settings", "text"]
    words: str

    @property
    def label(self) -> str:
        """A setting always has some value, so "Added: There is no cap" would mislead."""
        if self.part == "settings":
            return "New" if self.change == "added" else "Old"
        return self.change.capitalize()


def of_condition(condition: Condition, currency: str) -> str:
    fact, value = condition.fact, condition.value
    if fact in MONEY_FACTS:
        value = money.display(Decimal(value), currency)
    elif fact == "share_of_order":
        value = f"{(Decimal(value) * 100).normalize():f}%"
    elif fact == "order_age_days":
        value = _counted(int(value), "day")
    elif fact == "kind":
        value = f"“{KINDS[value]}”"
    return f"{SUBJECTS[fact]} {VERBS[condition.operator]} {value}"


def of_signing(signing: Signing) -> str:
    """Such as "two signatures from finance, one of them from a finance lead"."""
    if signing.signers == 1:
        return f"one signature from {of_role(signing.including or signing.role)}"
    including = f", one of them from {of_role(signing.including)}" if signing.including else ""
    return f"{NUMBERS[signing.signers - 2]} signatures from {of_role(signing.role)}{including}"


def of_role(name: str) -> str:
    return "a finance lead" if name == "finance_lead" else name.replace("_", " ")


def of_rule(rule: PolicyRule, currency: str) -> str:
    if isinstance(rule.then, Signing):
        then = f"it needs {of_signing(rule.then)}"
    else:
        then = "it is paid with no signature" if rule.then == "pay" else "it is denied"
    if not rule.conditions:
        return f"Whatever the refund, {then}."
    return f"If {' and '.join(of_condition(condition, currency) for condition in rule.conditions)}, {then}."


def named(rule: PolicyRule, currency: str) -> str:
    return f"Rule “{rule.name}”: {of_rule(rule, currency)}"


def of_rules(document: Document) -> list[str]:
    return [named(rule, document.currency) for rule in document.rules]


def of_settings(document: Document) -> list[str]:
    days, hours = document.working_days_to_decide, document.hours_to_decide
    said = [
        f"A refund is flagged if its order was paid more than {_counted(document.window_days, 'day')} ago.",
        f"Reviewers have {_counted(days, 'working day') if days else _counted(hours, 'hour')} to decide.",
    ]
    if document.pays_unsigned or document.caps.customer is not None:
        said.append(_of_cap(document.customer_cap, document.currency, "to one customer in 30 days"))
    if document.pays_unsigned or document.caps.day is not None:
        said.append(_of_cap(document.caps.day, document.currency, "to all customers together in 24 hours"))
    return said


def _of_cap(cap: Decimal | None, currency: str, period: str) -> str:
    if cap is None:
        return f"There is no cap on what is paid with no signature {period}."
    return f"At most {money.display(cap, currency)} is paid with no signature {period}."


def _counted(number: int, unit: str) -> str:
    return f"{number:,} {unit}{'s' * (number != 1)}"


def differences(before: Document, after: Document) -> list[Difference]:
    """A rule that has moved is removed from one place and added in another, since the order decides."""
    found = []
    for part, say in [("rules", of_rules), ("settings", of_settings), ("text", _paragraphs)]:
        old, new = say(before), say(after)
        for change, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if change != "equal":
                placed = [("removed", index, old[index]) for index in range(start, end)]
                placed += [("added", index, new[index]) for index in range(new_start, new_end)]
                found += [
                    {"change": how, "part": part, "words": f"{index + 1}. {words}" if part == "rules" else words}
                    for how, index, words in placed
                ]
    return [Difference.model_validate(each) for each in found]


def _paragraphs(document: Document) -> list[str]:
    return [line.strip() for line in document.text.splitlines() if line.strip()]
