"""Two versions of one graph, whose state field was renamed. Payments are appended to the file `renamed.ledger`."""

from pathlib import Path

from pydantic import BaseModel

from runner import Rule, effect, observation
from tests.support.graphs import line


class Old(BaseModel):
    order: str
    total: int


class New(BaseModel):
    order: str
    amount: int


def note(line):
    with Path("renamed.ledger").open("a") as ledger:
        ledger.write(f"{line}\n")


@observation
def think(call, order: str) -> None:
    note(f"model {order}")


@effect(approval=Rule("finance"))
def wire(call, order: str, amount: int) -> None:
    note(f"paid {order} {amount}")


def paying(field):
    def pay(state, ctx):
        ctx.run(think(state.order))
        ctx.run(wire(state.order, getattr(state, field)))

    return pay


old = line(paying("total"), state=Old, name="renamed", version=1)
new = line(paying("amount"), state=New, name="renamed", version=2)
careless = line(paying("amount"), state=New, name="renamed", version=2)


@new.upgrade(from_version=1)
def rename(state):
    return {"order": state["order"], "amount": state["total"]}
