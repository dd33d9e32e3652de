"""Two graphs that only the demo loads: a support agent whose tickets have evidence, and a batch of refunds."""

from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field

from runner import END, START, Call, Context, End, Graph, Rule, effect, money, observation
from runner.graph.evidence import Sources, Utterance
from runner.graph.state import Stored
from runner.workflows.refund import orders
from runner.workflows.refund.graph import graph as refund
from runner.workflows.refund.state import Name, Request


class Complaint(BaseModel):
    order: Name = Field(description="The order's number")
    message: str = Field(max_length=10_000, description="What the customer wrote. It should name an item of the order")


class Chat(Complaint):
    outcome: str = ""
    voucher: str = ""


class Item(BaseModel):
    sku: str
    name: str
    amount: Decimal


class Purchase(BaseModel):
    order: str
    name: str  # the customer's
    currency: str
    items: list[Item]


@observation
def find_order(call: Call, order: str) -> Purchase | None:
    if (found := orders.find(call.tenant, order)) is None:
        return None
    items = [Item(sku=line.sku, name=line.name, amount=line.amount) for line in found.lines.all()]
    return Purchase(order=found.number, name=found.customer, currency=found.currency, items=items)


@effect(approval=Rule("finance"))
def give_store_credit(
    call: Call, customer: str, order: str, item: str, amount: Annotated[Decimal, Field(gt=0)], currency: str
) -> str:
    return f"Test voucher {call.key[-8:].upper()}"


@give_store_credit.describe
def in_words(customer: str, order: str, item: str, amount: Decimal, currency: str) -> str:
    return f"Give {money.display(amount, currency)} of store credit"


def offer_credit(state: Chat, ctx: Context) -> dict[str, object]:
    """Where a real agent would ask a model, this takes the first item that the customer names."""
    bought = ctx.run(find_order(state.order))
    named = [item for item in bought.items if item.name.lower() in state.message.lower()] if bought else []
    if not bought or not named or named[0].amount <= 0:
        return {"outcome": "no_such_item"}
    credit = give_store_credit(bought.name, bought.order, named[0].sku, named[0].amount, bought.currency)
    decision = ctx.approve(credit, summary="An agent offers store credit.")
    return {"outcome": "given", "voucher": ctx.run(decision.action)} if decision else {"outcome": "not_approved"}


def conversation(state: Stored) -> list[Utterance]:
    return [Utterance("person", str(state["message"]))]


agent = Graph(
    "support_agent",
    Chat,
    input=Complaint,
    title=lambda complaint: f"Store credit on order {complaint.order}",
    evidence=Sources(conversation=conversation),
)
agent.add_node(offer_credit)
agent.add_edge(START, "offer_credit")
agent.add_conditional_edges(
    "offer_credit",
    lambda state: state.outcome,
    {"given": END, "no_such_item": End("no_such_item"), "not_approved": End("not_approved")},
)


class Recall(BaseModel):
    product: Name
    refunds: list[Request] = Field(max_length=100)


def refund_all(state: Recall, ctx: Context) -> dict[str, object]:
    ctx.map(refund, state.refunds)
    return {}


recall = Graph("recall", Recall, title=lambda recall: f"Recall of the {recall.product}")
recall.add_node(refund_all)
recall.add_edge(START, "refund_all")
recall.add_edge("refund_all", END)
