"""The outside agent's action as a tool, so that it is signed for like any other."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from runner import Action, Call, Report, Rule, effect, money
from runner.workflows.approval.state import Asked, Values, money_in


class Terms(BaseModel):
    role: str
    signers: int
    seconds_to_decide: int


def _rule(call: Call, terms: Terms, **_: Any) -> Rule:
    return Rule(terms.role, signers=terms.signers, expires_in=timedelta(seconds=terms.seconds_to_decide))


@effect(approval=_rule, template="approval/ticket.html")
def release_approval(
    call: Call, action: str, args: Values, amount: Decimal | None, currency: str, terms: Terms
) -> None:
    """Spends the approval and does nothing else. Switched off, it keeps approvals from the agents that asked."""


@release_approval.reconcile
def nothing_to_find(call: Call, **_: Any) -> None:
    """The tool touches nothing, so a crash in it leaves nothing in doubt."""


@release_approval.describe
def _describe(action: str, args: Values, **_: Any) -> str:
    return label(action, args)


@release_approval.report
def _report(call: Call, result: None) -> Report:
    return Report("done", "Passed on", "The agent that asked may now go ahead. Signoff cannot see whether it does.")


def action_for(asked: Asked) -> Action[None]:
    amount, currency = money_in(asked.args) or (None, "")
    terms = Terms(role=asked.role, signers=asked.signers, seconds_to_decide=asked.expires_in)
    return release_approval(action=asked.action, args=asked.args, amount=amount, currency=currency, terms=terms)


def in_words(action: str) -> str:
    """`refundOrder` and `refund_order` both read "Refund order"."""
    spaced = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda capital: f" {capital[0].lower()}", action)
    text = " ".join(re.split(r"[ ._-]+", spaced)).strip()
    return text[0].upper() + text[1:]


def label(action: str, args: Values) -> str:
    paid = money_in(args)
    return f"{in_words(action)}: {money.display(*paid)}" if paid else in_words(action)
