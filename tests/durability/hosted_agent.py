"""A hosted Pydantic AI agent, whose tools append each run of their code to the file `NAME.ledger`."""

import os
from pathlib import Path
from time import time_ns

from pydantic_ai import Agent, RunContext

from runner.hosts.pydantic_ai import as_effect, as_observation, host

# Deferred, a client and its TLS context are made for every turn. Only the workers have a key to make one sooner.
is_worker = "OPENAI_BASE_URL" in os.environ
agent = Agent("openai-chat:gpt-4o-mini", instructions=lambda: f"It is {time_ns()}.", defer_model_check=not is_worker)


def note(ctx, n):
    with Path(f"{ctx.prompt}.ledger").open("a") as ledger:
        ledger.write(f"{ctx.tool_name}-{n}\n")
    return f"{ctx.tool_name}-{n}"


@agent.tool
def look(ctx: RunContext, n: int) -> str:
    return note(ctx, n)


@agent.tool
async def mail(ctx: RunContext, n: int) -> str:
    return note(ctx, n)


@agent.tool(requires_approval=True)
def pay(ctx: RunContext, n: int) -> str:
    return note(ctx, n)


# Neither effect has a key or a look-up, so only the journal and an operator stand between a kill and a repeat.
tools = {"look": as_observation(), "mail": as_effect(timeout=8), "pay": as_effect(timeout=8)}
graph = host(agent, name="agent", role="finance", tools=tools)
