"""A call of one of the agent's tools, as an effect or an observation."""

import inspect
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from pydantic_ai import (
    RunContext,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import CallDeferred
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from runner import Action, Call, NotApproved, Refused, calls
from runner.engine import failures
from runner.hosts.pydantic_ai import edits, setbacks, stored
from runner.hosts.pydantic_ai.capability import Journalling, denial

_DEFERRED = {"kind": "call-deferred"}


@dataclass
class ToolJournalling(AbstractCapability[Any]):
    """Outermost, so that no tool which another capability adds can escape the journal."""

    turn: Journalling

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost", wraps=[AbstractCapability])

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return JournalledToolset(toolset, self.turn)


@dataclass
class JournalledToolset(WrapperToolset[Any]):
    turn: Journalling

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        toolbox = self.turn.toolbox
        gated = ctx.tool_call_approved or tool.tool_def.kind == "unapproved" or toolbox.has_rule(name)
        asked = action = toolbox.action(name, tool_args, gated=gated)
        if gated:
            # With no decision, the agent's own code approved the call or changed it since. Neither is a signature.
            decision = self.turn.decisions.pop((ctx.tool_call_id, asked), None)
            if decision is None:
                (decision,) = await self.turn.approve(ctx, [asked], [])
            if not decision:
                return denial(decision)
            action, ctx = decision.action, replace(ctx, tool_call_approved=True)

        async def work(call: Call, signed: dict[str, Any]) -> Any:
            changed = {key: value for key, value in signed.items() if value != asked.args.get(key)}
            tokens, cost = ctx.usage.total_tokens, ctx.usage.cost or 0
            try:
                with setbacks.as_refusals(is_effect=action.tool.kind == "effect"):
                    args = tool_args | {
                        key: value if toolbox.is_typed(name, key) else edits.like(tool_args.get(key), value)
                        for key, value in changed.items()
                    }
                    check = changed and tool.args_validator_func
                    if check and inspect.isawaitable(checked := check(ctx, **args)):
                        await checked
                    return await self.wrapped.call_tool(name, args, ctx, tool)
            except CallDeferred:
                return _DEFERRED
            finally:  # what another agent used, if the tool gave it `usage=ctx.usage`
                call.record(tokens=ctx.usage.total_tokens - tokens, cost=(ctx.usage.cost or 0) - cost)

        nth = self.turn.repeats[name, action.digest]
        if action.tool.kind == "effect":
            self.turn.repeats[name, action.digest] += 1
        try:
            result = await self.turn.bridge.run(action, work)
        except NotApproved as refused:
            return denial(refused.decision)
        except Refused as refusal:
            raise setbacks.restored(refusal) from None
        if result == _DEFERRED:
            raise CallDeferred
        sent = await self.turn.bridge.ask(lambda node: _as_sent(action, nth, node.run_id)) if gated else action
        return stored.result(result) if sent == asked else _with_edits(stored.result(result), asked, sent)


def _as_sent(action: Action[Any], nth: int, run_id: UUID) -> Action[Any]:
    """If its approval lapsed or was voided, the one that took its place may have an edit of its own."""
    with failures.failing_the_run():  # or the agent could take a database's error for the tool's, and call it again
        spent = calls.approvals_of(action, run_id)[nth]
    return spent.action if spent else action


def _with_edits(result: Any, asked: Action[Any], signed: Action[Any]) -> ToolReturn[Any]:
    """Or the model would report the amount that it asked for as the one that was paid."""
    changed = [name for name, value in signed.args.items() if value != asked.args.get(name)]
    listed = ", ".join(f"{name} from {asked.stored.get(name)} to {signed.stored[name]}" for name in changed)
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    more: list[Any] = [whole.content] if isinstance(whole.content, str) else list(whole.content or [])
    return replace(whole, content=[*more, f"Before `{asked.tool.name}` ran, a reviewer changed {listed}."])
