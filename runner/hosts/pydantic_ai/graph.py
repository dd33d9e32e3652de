"""The graph of a hosted agent: `begin`, and then `turn` until the agent has its output.

A turn is one request to the model and the tool calls that it asks for: a run of the agent, stopped before its next
request.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, create_model
from pydantic_ai import Agent, DeferredToolRequests, ModelRequest, ModelRequestNode, RunUsage, UsageLimits
from pydantic_ai.agent import AbstractAgent, AgentRun
from pydantic_ai.exceptions import ModelAPIError

from runner import END, START, Budget, Context, Graph, GraphError, Rule
from runner.errors import kind_of
from runner.graph.encoding import Json
from runner.graph.exceptions import CallError
from runner.graph.routes import Target
from runner.hosts.declarations import Declaration
from runner.hosts.pydantic_ai import conversation, serialization
from runner.hosts.pydantic_ai.bridge import Bridge, Threads
from runner.hosts.pydantic_ai.capabilities import ToolCallCapability, TurnCapability
from runner.hosts.pydantic_ai.tools import AgentTools


class Prompt(BaseModel):
    prompt: str = Field(min_length=1)


class Progress(BaseModel):
    # What an unbroken run would have kept in memory between turns, so that its limits on retries and usage still hold.
    turns: int
    request: Json  # the next one. Sending it adds to it, so it is kept out of `messages`, which then only grows
    usage: RunUsage
    output_retries: int
    tool_retries: dict[str, int]


_OWN_FIELDS: dict[str, Any] = {"output": (Any, None), "messages": (list[Any], []), "progress": (Progress | None, None)}
_AFTER_A_TURN: list[Target] = ["turn", END]


def host(
    agent: AbstractAgent[Any, Any],
    *,
    name: str,
    role: str | Rule,
    tools: Mapping[str, Declaration] | None = None,
    input: type[BaseModel] = Prompt,
    deps: Callable[[Any, Context], object] | None = None,
    usage_limits: UsageLimits | None = None,
    budget: Budget | None = None,
    version: int = 1,
    versions: Mapping[str, str] | None = None,
    title: Callable[[Any], str] | None = None,
    evidence: bool = True,
    listed: bool = True,
) -> Graph[Any]:
    """A graph that runs `agent` on its input's `prompt`. Calls that need approval become tickets for `role`."""
    _check(agent, input, deps)
    model: type[Any] = create_model("Conversation", __base__=input, **_OWN_FIELDS)
    sources = evidence and conversation.sources(input)
    graph: Graph[Any] = Graph(
        name,
        model,
        input=input,
        version=version,
        versions=versions,
        budget=budget,
        title=title,
        evidence=sources,
        listed=listed,
    )
    rule = role if isinstance(role, Rule) else Rule(role)
    turns = Turns(agent, AgentTools(agent, f"{name}.v{version}", rule, tools or {}), usage_limits)

    def turn(state: Any, ctx: Context) -> dict[str, object]:
        return turns.take(state, deps(state, ctx) if deps else None, ctx)

    graph.add_node(begin)
    graph.add_node(turn)
    graph.add_edge(START, "begin")
    graph.add_edge("begin", "turn")
    graph.add_conditional_edges("turn", lambda state: "turn" if state.progress else END, _AFTER_A_TURN)
    return graph


def begin(state: Any, ctx: Context) -> dict[str, object]:
    """Clear what the thread's last run left. If it stopped part-way, the model still learns what its tools did."""
    unsent = [state.progress.request] if state.progress else []
    return {"output": None, "progress": None, "messages": [*state.messages, *unsent]}


def _check(agent: object, input: object, deps: object) -> None:
    if not isinstance(agent, AbstractAgent):
        raise GraphError(f"`host` takes a Pydantic AI agent, not {kind_of(agent)}.")
    if not (isinstance(input, type) and issubclass(input, BaseModel) and "prompt" in input.model_fields):
        raise GraphError("A hosted agent's `input` must be a Pydantic model with a field `prompt`.")
    if taken := input.model_fields.keys() & _OWN_FIELDS.keys():
        raise GraphError(f"A hosted agent's state has its own `{min(taken)}`. Rename that field of {input.__name__}.")
    if not callable(deps) and (deps is not None or agent.deps_type not in (type(None), object)):
        raise GraphError("Give `host` the agent's dependencies as a function: `deps=lambda request, ctx: ...`.")


@dataclass(frozen=True)
class Turns:
    agent: AbstractAgent[Any, Any]
    tools: AgentTools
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
        said = [each.text for each in conversation.said_in(state.messages) if each.speaker == "person"]
        request = "\n\n".join((said if before else [*said, state.prompt])[-10:])
        capability = TurnCapability(bridge, self.tools, before.turns + 1 if before else 1, request)
        # In order, since a turn that is entered again must ask for its recorded effects before any new one.
        with self.agent.parallel_tool_call_execution_mode("sequential"), self.agent.using_thread_executor(Threads()):
            async with self.agent.iter(
                state.prompt,
                message_history=serialization.load_messages(state.messages),
                deps=deps,
                usage=before.usage if before else None,
                usage_limits=self.usage_limits,
                capabilities=[ToolCallCapability(capability), capability],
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
                    progress = _progress(run, node, capability.turn)
                    return {"messages": serialization.dump_messages(run.all_messages()), "progress": progress}
        assert run.result is not None
        if isinstance(run.result.output, DeferredToolRequests):
            names = ", ".join(f"`{call.tool_name}`" for call in run.result.output.calls)
            raise GraphError(f"The agent left {names} to be run elsewhere. A hosted agent's tools must give a result.")
        messages = serialization.dump_messages(run.result.all_messages())
        return {"messages": messages, "progress": None, "output": serialization.dump_result(run.result.output)}


def _carry_on(run: AgentRun[Any, Any], before: Progress) -> ModelRequestNode[Any, Any]:
    run.ctx.state.run_step, run.ctx.state.output_retries_used = before.turns, before.output_retries
    (request,) = serialization.load_messages([before.request])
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
        request=serialization.dump_messages([following.request])[0],
        usage=run.usage,
        output_retries=run.ctx.state.output_retries_used,
        tool_retries=retries | {name: used.get(name, 0) + 1 for name in sorted(manager.failed_tools)},
    )
