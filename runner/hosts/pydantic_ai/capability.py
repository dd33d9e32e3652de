"""What is added to the agent for one turn: its requests, approvals and output functions go through `ctx`."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired
from pydantic_ai.models import Model
from pydantic_ai.output import OutputContext

from runner import Action, Decision
from runner.hosts.pydantic_ai import outputs, stored
from runner.hosts.pydantic_ai.asking import JournalledModel
from runner.hosts.pydantic_ai.bridge import Bridge
from runner.hosts.pydantic_ai.toolbox import Toolbox

_DENIALS = {
    "rejected": "A reviewer rejected this call, so it was not made.",
    "changes_requested": "A reviewer asked for changes, so this call was not made.",
    "expired": "Nobody approved this call in time, so it was not made.",
    "denied": "The rules do not allow this call, so it was not made.",
}


@dataclass
class Journalling(AbstractCapability[Any]):
    bridge: Bridge
    toolbox: Toolbox
    turn: int
    decisions: dict[tuple[str | None, Action[Any]], Decision] = field(default_factory=dict)
    repeats: Counter[tuple[str, str]] = field(default_factory=Counter)  # of its calls, by tool and digest

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return JournalledModel(model, self.bridge, self.turn)

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        if not output_context.has_function:
            return await handler(output)
        name = output_context.function_name or "output_function"
        action = self.toolbox.action(name, {"output": stored.of_result(output)}, gated=False)
        return await outputs.process(self.bridge, action, lambda: handler(output))

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        if self.toolbox.has_rule(call.tool_name) and not ctx.tool_call_approved:
            raise ApprovalRequired
        return args

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """Open all of the turn's tickets at once."""
        if not requests.approvals:
            return None
        asked = [
            (
                call.tool_call_id,
                self.toolbox.action(call.tool_name, requests.validated_args[call.tool_call_id], gated=True),
            )
            for call in requests.approvals
        ]
        reasons = [str(value) for id_, _ in asked for value in requests.metadata.get(id_, {}).values()]
        decisions = await self.approve(ctx, [action for _, action in asked], reasons)
        self.decisions.update(zip(asked, decisions, strict=True))
        results = DeferredToolResults()
        for (id_, _), decision in zip(asked, decisions, strict=True):
            results.approvals[id_] = True if decision else denial(decision)
        return results

    async def approve(self, ctx: RunContext[Any], actions: list[Action[Any]], reasons: list[str]) -> list[Decision]:
        said = next((one.text for one in reversed(ctx.messages) if isinstance(one, ModelResponse)), None)
        facts = {"request": ctx.prompt, "the agent says": said, "why it needs approval": "\n".join(reasons)}
        shown = {name: text[:20_000] for name, text in facts.items() if text and isinstance(text, str)}
        return await self.bridge.ask(lambda node: node.approve_all(actions, facts=shown))


def denial(decision: Decision) -> ToolDenied:
    return ToolDenied(f"{_DENIALS[decision.outcome]} {decision.comment}".strip())
