"""The facts that a draft is written from."""

from decimal import Decimal

from pydantic import BaseModel

from runner.workflows.refund.state import Policy, Revision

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
