"""Each agent is run plainly and hosted. Its model must be sent the same things, and it must end the same way."""

import asyncio
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import count

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    BinaryContent,
    FunctionToolset,
    ModelRetry,
    RunContext,
    TextOutput,
    ToolReturn,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.exceptions import AgentRunError, ToolFailed
from pydantic_core import to_jsonable_python

from tests.support.scripted_model import Script, started

AGENTS = []
case = AGENTS.append


class Order(BaseModel):
    number: int = Field(alias="orderNumber")
    total: Decimal = Decimal("9.90")
    paid_on: date = date(2026, 1, 2)


def double(n: int) -> int:
    return 2 * n


def fussy(n: int) -> str:
    if n < 0:
        raise ModelRetry("Not below zero.")
    return "Fine."


@case
def several_calls_in_a_turn():
    return Agent(Script([("double", {"n": n}) for n in (3, 1, 3)], "Done."), tools=[double], system_prompt="Be brief.")


@case
def wrong_arguments_and_an_unknown_tool():
    return Agent(Script(("double", {"n": "x"}), ("triple", {}), ("double", '{"n": 2}'), "Done."), tools=[double])


@case
def retries_that_a_success_resets():
    return Agent(Script(*[("fussy", {"n": n}) for n in (-1, 1, -1, 1)], "Done."), tools=[fussy])


@case
def retries_that_run_out():
    return Agent(Script(("fussy", {"n": -1}), ("double", {"n": 1}), ("fussy", {"n": -2}), "."), tools=[fussy, double])


@case
def a_tool_that_fails():
    def find() -> str:
        raise ToolFailed("No such order.")

    return Agent(Script(("find", {}), "Done."), tools=[find])


@case
def models_files_and_rich_returns():
    async def echo(order: Order) -> Order:
        return order

    def photo() -> BinaryContent:
        return BinaryContent(b"\x89PNG\xff\x00", media_type="image/png")

    def rich(**more: int) -> ToolReturn:
        return ToolReturn({"sum": sum(more.values()), "nul": "\0"}, content=["See.", photo()], metadata={"seen": 1})

    calls = [("echo", {"orderNumber": 7}), ("photo", {}), ("rich", {"a-b": 1, "call": 2})]
    return Agent(Script(calls, "Done."), tools=[echo, photo, rich])


def validated(*numbers):
    agent = Agent(Script(*[("final_result", {"orderNumber": n}) for n in numbers]), output_type=Order)

    @agent.output_validator
    def positive(order: Order) -> Order:
        if order.number < 0:
            raise ModelRetry("Not below zero.")
        return order

    return agent


@case
def structured_output_after_a_retry():
    return validated(-1, 7)


@case
def output_retries_that_run_out():
    return validated(-1, -2, 7)


@case
def an_output_function():
    return Agent(Script(("final_result", {"n": -1}), ("final_result", {"n": 1})), output_type=fussy)


@case
def an_output_function_of_text():
    def parse(text: str) -> str:
        return fussy(int(text))

    return Agent(Script("-1", "1"), output_type=TextOutput(parse))


@case
def prompts_and_tools_that_depend_on_the_run():
    def where(ctx: RunContext) -> str:
        return f"{ctx.prompt} {ctx.run_step} {ctx.usage.requests} {ctx.usage.tool_calls} {len(ctx.messages)}"

    toolset = FunctionToolset([where]).renamed({"locate": "where"}).filtered(lambda ctx, tool: ctx.run_step < 3)
    agent, ticks = Agent(Script(*[("locate", {})] * 3, "Done."), toolsets=[toolset]), count()
    agent.instructions(where)
    agent.system_prompt(dynamic=True)(lambda: f"Evaluated {next(ticks)} times before.")
    return agent


@case
def a_history_processor():
    def shouting(messages):
        return [*messages[:-1], replace(messages[-1], parts=[*messages[-1].parts, UserPromptPart("Hurry!")])]

    script = Script(("double", {"n": 1}), ("double", {"n": 2}), "Done.")
    return Agent(script, tools=[double], capabilities=[ProcessHistory(shouting)])


@case
def a_loop_that_meets_the_usage_limit():
    return Agent(Script(*[("double", {"n": 1})] * 9), tools=[double])


def sent(agent):
    def stable(value):
        if isinstance(value, dict):
            varies = ("timestamp", "_id", "duration", "digest")
            return {key: stable(item) for key, item in value.items() if not key.endswith(varies)}
        return [stable(item) for item in value] if isinstance(value, list) else value

    return stable(to_jsonable_python(agent.model.asked, bytes_mode="base64"))


@pytest.mark.parametrize("make", AGENTS)
def test_a_hosted_agent_behaves_as_a_plain_one(db, make):
    plain, hosted, limits = make(), make(), UsageLimits(request_limit=6)
    try:
        result = asyncio.run(plain.run("Refund order 7.", usage_limits=limits))
        ending = "done", to_jsonable_python(result.output), ""
    except AgentRunError as error:
        ending = "failed", None, f"{type(error).__name__}: {error}"
    _, run = started(hosted, usage_limits=limits)
    assert (run.status, run.state.output, run.error) == ending
    assert sent(hosted) == sent(plain)
