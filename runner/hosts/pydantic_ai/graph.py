"""The graph of a hosted agent: `begin`, and then `turn` until the agent has its output."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, Field, create_model
from pydantic_ai import UsageLimits
from pydantic_ai.agent import AbstractAgent

from runner import END, START, Budget, Context, Graph, GraphError, Rule
from runner.errors import kind_of
from runner.graph.routes import Target
from runner.hosts.pydantic_ai.toolbox import Declaration, Toolbox
from runner.hosts.pydantic_ai.turns import Progress, Turns

_OWN_FIELDS: dict[str, Any] = {"output": (Any, None), "messages": (list[Any], []), "progress": (Progress | None, None)}
_AFTER_A_TURN: list[Target] = ["turn", END]


class Prompt(BaseModel):
    prompt: str = Field(min_length=1)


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
) -> Graph[Any]:
    """A graph that runs `agent` on its input's `prompt`. Calls that need approval become tickets for `role`."""
    _check(agent, input, deps)
    model: type[Any] = create_model("Conversation", __base__=input, **_OWN_FIELDS)
    graph: Graph[Any] = Graph(name, model, input=input, version=version, versions=versions, budget=budget, title=title)
    rule = role if isinstance(role, Rule) else Rule(role)
    turns = Turns(agent, Toolbox(agent, f"{name}.v{version}", rule, tools or {}), usage_limits)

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
