"""The recommendation that a reviewer reads. It is only ever text: nothing is parsed out of it."""

from decimal import Decimal

from pydantic import BaseModel

from runner import Call, money, observation
from runner.workflows.refund.state import Draft, Policy, Revision

INTENTS = {
    "duplicate": "The customer reports being charged twice.",
    "damaged": "The customer reports damaged or faulty goods.",
    "not_received": "The customer reports that the order did not arrive.",
    "wrong_item": "The customer reports getting the wrong item.",
    "cancelled": "The customer cancelled or returned goods.",
    "other": "The customer's reason fits none of the usual kinds.",
}


class Brief(BaseModel):
    """All that a drafter is told."""

    amount: Decimal
    currency: str
    remaining: Decimal
    intent: str
    reason: str
    flags: list[str]
    policy: Policy
    revisions: list[Revision]


@observation
def write_draft(call: Call, brief: Brief) -> Draft:
    return from_template(brief)


def from_template(brief: Brief) -> Draft:
    amount, remaining = (money.display(figure, brief.currency) for figure in (brief.amount, brief.remaining))
    share = "all that remains" if brief.amount == brief.remaining else f"within the {remaining} that remains"
    sentences = [INTENTS[brief.intent], f"{amount} is {share} of the payment."]
    if brief.flags:
        sentences.append(f"Look closely before approving: it is an exception to {brief.policy.citation}.")
    else:
        sentences.append(f"Recommend approval under {brief.policy.citation}.")
    if brief.revisions:
        sentences.append(f"This is draft {len(brief.revisions) + 1}, written from the same facts as the last.")
    return Draft(text=" ".join(sentences), author="template")
