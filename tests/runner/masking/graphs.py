"""A graph that spreads its sensitive values as carelessly as it can."""

import logging
from typing import Annotated

from pydantic import BaseModel

from runner import Call, Rule, Sensitive, append, effect, observation
from tests.support.graphs import line

SECRETS = CARD, OLD_PHONE, PHONE, NOTE, TOKEN, IBAN = (
    "4111-2222-3333",
    "phone-07700-1",
    "phone-07700-2",
    "second-note",
    "tok_from_vault",
    "GB29NWBK6016",
)
logger = logging.getLogger("careless")


class Request(BaseModel):
    card: Annotated[str, Sensitive]
    order: str = "1001"


class Person(BaseModel):
    name: str
    phone: Annotated[str, Sensitive]


class Case(BaseModel):
    card: str
    order: str
    person: Person | None = None
    notes: Annotated[list[str], Sensitive, append] = ["first-note"]
    prompt: str = ""


@observation
def open_vault(call: Call, card: str) -> Annotated[str, Sensitive]:
    logger.warning("Opening the vault for %s", card)
    return TOKEN


@effect(approval=Rule("finance", reason=f"{IBAN} is new.", editable={"iban": lambda *_: True}))
def wire(call: Call, iban: Annotated[str, Sensitive], memo: str) -> str:
    logger.warning("Wiring", extra={"iban": iban})
    return f"wired to {iban}"


@wire.describe
def _(iban, memo):
    return f"Wire to {iban}"


def gather(state, ctx):
    token = ctx.run(open_vault(state.card))
    logger.warning("Got %r", token)
    return {"person": Person(name="Maya", phone=OLD_PHONE), "prompt": f"Use {token} and ring {OLD_PHONE}"}


def amend(state, ctx):
    return {"person": Person(name="Maya", phone=PHONE), "notes": [NOTE]}


def pay(state, ctx):
    ctx.run(wire(IBAN, memo=state.card))


def fail(state, ctx):
    try:
        raise KeyError(state.prompt)
    except KeyError as error:
        logger.exception("No luck with %s", state.person)
        raise ValueError(f"Bad card {state.card}") from error


def careless():
    return line(gather, amend, pay, fail, state=Case, input=Request, name="careless")


def leaks(shown):
    return [secret for secret in SECRETS if secret in str(shown)]
