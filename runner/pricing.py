"""What a model's answer cost. Pydantic AI is an optional extra, so this does not import it."""

from decimal import Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_ai import ModelResponse


def cost_of(response: "ModelResponse") -> Decimal:
    """In US dollars: what the provider reported, or else by the prices installed with Pydantic AI."""
    if response.usage.cost is not None:
        return response.usage.cost
    try:
        return response.cost().total_price
    except (LookupError, ValueError, AssertionError):  # an unknown or unnamed model, or a reply that gave no usage
        return Decimal(0)
