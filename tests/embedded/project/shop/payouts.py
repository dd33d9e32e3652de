from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from runner import END, START, Call, Graph, Rule, effect


class Payout(BaseModel):
    amount: Decimal


@effect(approval=Rule("finance"))
def send_money(call: Call, amount: Decimal) -> None:
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{amount}\n")


def pay(state, ctx):
    ctx.run(send_money(state.amount))
    ctx.sleep(timedelta(seconds=0.2))  # only the sweep ends it


graph = Graph("payout", Payout)
graph.add_node(pay)
graph.add_edge(START, "pay")
graph.add_edge("pay", END)
