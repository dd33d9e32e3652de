"""One turn of the agent: a request to its model, and the tool calls that the model asks for.

Each turn is a run of the agent that is stopped before its next request. `Progress` carries over what an unbroken run
would have kept in memory, so that its limits on retries and usage still hold.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelRequest,
    ModelRequestNode,
    RunUsage,
    UsageLimits,
)
from pydantic_ai.agent import AbstractAgent, AgentRun
from pydantic_ai.exceptions import ModelAPIError

from runner.graph.context import Context
from runner.graph.encoding import Json
from runner.graph.exceptions import CallError, GraphError
from runner.hosts.pydantic_ai import stored
from runner.hosts.pydantic_ai.bridge import Bridge, Threads
from runner.hosts.pydantic_ai.calling import ToolJournalling
from runner.hosts.pydantic_ai.capability import Journalling
from runner.hosts.pydantic_ai.toolbox import Toolbox


class Progress(BaseModel):
    turns: int
    request: Json  # the next one. Sending it adds to it, so it is kept out of `messages`, which then only grows
    usage: RunUsage
    output_retries: int
    tool_retries: dict[str, int]


@dataclass(frozen=True)
class Turns:
    agent: AbstractAgent[Any, Any]
    toolbox: Toolbox
    usage_limits: UsageLimits | None

    def take(self, state: Any, deps: object, ctx: Context) -> dict[str, object]:
        bridge = Bridge(ctx)
        try:
            return bridge.serve(self._take(state, deps, bridge, str(ctx.run_id)))
        except ModelAPIError as error:
            if isinstance(error.__cause__, CallError):  # it names the call that resuming must try again
                raise error.__cause__ from None
            raise

    async def _take(self, state: Any, deps: object, bridge: Bridge, run_id: str) -> dict[str, object]:
        before: Progress | None = state.progress
        journalling = Journalling(bridge, self.toolbox, turn=before.turns + 1 if before else 1)
        # In order, since a turn that is entered again must ask for its recorded effects before any new one.
        with self.agent.parallel_tool_call_execution_mode("sequential"), self.agent.using_thread_executor(Threads()):
            async with self.agent.iter(
                state.prompt,
                message_history=stored.messages(state.messages),
                deps=deps,
                usage=before.usage if before else None,
                usage_limits=self.usage_limits,
                capabilities=[ToolJournalling(journalling), journalling],
                infer_name=False,
            ) as run:
                run.ctx.state.run_id = run_id
                node: Any = _carry_on(run, before) if before else run.next_node
                has_asked = False
                while not Agent.is_end_node(node) and not (has_asked and Agent.is_model_request_node(node)):
                    is_request = Agent.is_model_request_node(node)
                    node = await run.next(node)
                    if is_request and before and (manager := run.ctx.deps.tool_manager).ctx:
                        manager.ctx.retries.update(before.tool_retries)
                    has_asked |= is_request
                if not Agent.is_end_node(node):
                    progress = _progress(run, node, journalling.turn)
                    return {"messages": stored.of_messages(run.all_messages()), "progress": progress}
        assert run.result is not None
        if isinstance(run.result.output, DeferredToolRequests):
            names = ", ".join(f"`{call.tool_name}`" for call in run.result.output.calls)
            raise GraphError(f"The agent left {names} to be run elsewhere. A hosted agent's tools must give a result.")
        messages = stored.of_messages(run.result.all_messages())
        return {"messages": messages, "progress": None, "output": stored.of_result(run.result.output)}


def _carry_on(run: AgentRun[Any, Any], before: Progress) -> ModelRequestNode[Any, Any]:
    run.ctx.state.run_step, run.ctx.state.output_retries_used = before.turns, before.output_retries
    (request,) = stored.messages([before.request])
    assert isinstance(request, ModelRequest)
    return ModelRequestNode(request)


def _progress(run: AgentRun[Any, Any], following: ModelRequestNode[Any, Any], turns: int) -> Progress:
    if run.pending_messages:
        raise GraphError("A hosted agent cannot use `enqueue`, which a crash would lose. Return a `ToolReturn`.")
    manager = run.ctx.deps.tool_manager
    used = manager.ctx.retries if manager.ctx else {}
    retries = {name: count for name, count in used.items() if name not in manager.succeeded_tools}
    return Progress(
        turns=turns,
        request=stored.of_messages([following.request])[0],
        usage=run.usage,
        output_retries=run.ctx.state.output_retries_used,
        tool_retries=retries | {name: used.get(name, 0) + 1 for name in sorted(manager.failed_tools)},
    )
