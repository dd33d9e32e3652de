"""What an outside agent asks, and what it is told."""

import json
import re
from decimal import Decimal, InvalidOperation

from pydantic import BaseModel, Field, JsonValue, ValidationInfo, field_validator
from pydantic.json_schema import SkipJsonSchema

from runner import GraphError, Rule, money

Values = dict[str, JsonValue]
MINUTE, DAY = 60, 24 * 60 * 60
MOST_BYTES = {"args": 20_000, "facts": 200_000}
DEEPEST = 8


def money_in(args: Values) -> tuple[Decimal, str] | None:
    """The sum that the inbox shows. It comes from the arguments, so it cannot differ from what is approved."""
    if args.get("amount") is None or args.get("currency") is None:
        return None
    currency = str(args["currency"]).upper()
    try:
        amount = money.exact(Decimal(str(args["amount"])), currency)
    except InvalidOperation:
        raise ValueError('`amount` must be a number such as "64.50"') from None
    if amount.is_signed():
        raise ValueError("`amount` cannot be negative")
    return amount, currency


def _depth(value: JsonValue) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


class Asked(BaseModel):
    action: str = Field(description="The name of what the agent wants to do, such as refund_order.")
    args: Values = Field({}, description="Its arguments. An amount with a currency is shown as money.")
    role: str = Field(description="The reviewer role that must sign, such as finance.")
    summary: str = Field("", max_length=5_000, description="Why, in the agent's words.")
    facts: Values = Field({}, description="Background for the reviewer.")
    signers: int = Field(1, ge=1, le=10, description="How many different people must approve.")
    expires_in: int = Field(2 * DAY, description="The seconds that they have to decide.")

    @field_validator("action")
    @classmethod
    def _is_a_name(cls, action: str) -> str:
        if not re.fullmatch(r"[^\W\d_][\w .-]{0,79}", action):
            raise ValueError("Use up to 80 letters, digits, spaces, _, - and full stops, starting with a letter")
        return action

    @field_validator("role")
    @classmethod
    def _is_a_reviewer_role(cls, role: str) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,49}", role):
            raise ValueError("A role's name has up to 50 lower-case letters, digits, _ and -, such as 'finance'")
        try:
            return Rule(role).role
        except GraphError:
            raise ValueError(f"{role!r} is built in and cannot sign. Name a reviewer role such as 'finance'") from None

    @field_validator("expires_in")
    @classmethod
    def _leaves_time_to_decide(cls, seconds: int) -> int:
        if not MINUTE <= seconds <= 30 * DAY:
            raise ValueError(f"Give seconds from {MINUTE} (a minute) to {30 * DAY} (30 days)")
        return seconds

    @field_validator("args", "facts")
    @classmethod
    def _can_be_read(cls, values: Values, info: ValidationInfo) -> Values:
        try:
            size = len(json.dumps(values, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode())
        except ValueError:
            raise ValueError("It holds a number that is not finite, or text that is not valid Unicode") from None
        if size > (most := MOST_BYTES[str(info.field_name)]):
            raise ValueError(f"It is {size:,} bytes as JSON, and the limit is {most:,}, since a person must read it")
        if _depth(values) > DEEPEST:
            raise ValueError(f"It is nested more than {DEEPEST} deep, and a person must read it")
        return values

    @field_validator("args")
    @classmethod
    def _money_is_exact(cls, args: Values) -> Values:
        money_in(args)
        return args


class Request(Asked):
    decision: SkipJsonSchema[None] = None  # or a thread's next run would inherit the last run's approval


class Answer(BaseModel):
    outcome: str
    approved: bool
    by: str  # who decided last; empty when the deadline did
    signers: list[str]
    comment: str
    action: str
    args: Values


class Approval(Asked):
    decision: Answer | None = None
