"""A gateway's graph: one node, which checks a call, has it signed if need be, and makes it."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from pydantic import BaseModel, Field, field_validator

from runner import END, START, Context, End, Graph, GraphError, NotApproved, Refused, Rule
from runner.graph.actions import Decision
from runner.graph.evidence import Sources
from runner.graph.exceptions import CallFailed, ResultTooLarge
from runner.hosts.declarations import Declaration, checked
from runner.hosts.mcp import results
from runner.hosts.mcp.tools import CHECK, Proposal, ServerTools, proposal
from runner.hosts.mcp.upstream import Upstream
from runner.models import Call, Run
from runner.models.call import Kind
from runner.models.run import first_id
from runner.store import clock

EVIDENCE_LASTS = timedelta(hours=1)
REFUSALS = {
    "rejected": "A reviewer rejected this call, so it was not made.",
    "changes_requested": "A reviewer asked for changes, so this call was not made.",
    "expired": "Nobody approved this call in time, so it was not made.",
    "denied": "The rules do not allow this call, so it was not made.",
}
ENDS = {"success": END} | {
    reason: End(reason) for reason in (*REFUSALS, "invalid_call", "server_unavailable", "tool_changed", "tool_error")
}


class ToolCall(BaseModel):
    tool: str = Field(pattern=r"^[^\x00-\x1f]{1,200}$")
    arguments: dict[str, Any] = {}

    @field_validator("arguments")
    @classmethod
    def _is_json(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()  # or it could be signed, and not sent
        return arguments


class Exchange(ToolCall):
    outcome: str = ""
    result: dict[str, Any] | None = None  # what the agent is given


def host(
    server: str | Sequence[str],
    *,
    name: str,
    role: str | Rule,
    tools: Mapping[str, Declaration] | None = None,
    headers: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    tenants: Collection[str] | None = None,
    wait: float = 3,
    evidence: bool = True,
    version: int = 1,
) -> "Gateway":
    """A graph that the web server offers at /mcp/`name`. `server` is an address, or a command that speaks over stdio.

    Every tool but an observation needs `role`'s approval, unless it is declared with a rule of its own.
    """
    if not (isinstance(wait, int | float) and 0 <= wait <= 60):
        raise GraphError(f"Gateway `{name}`: `wait` must be from 0 to 60 seconds, not {wait!r}.")
    sources = Sources(is_model=lambda tool: tool == CHECK, unwrap=results.substance, other_runs=_recent_runs)
    graph = Gateway(
        name,
        Exchange,
        input=ToolCall,
        version=version,
        title=_title,
        evidence=evidence and sources,
        listed=False,
    )
    graph.upstream, graph.wait = Upstream(name, server, headers or {}, env or {}), wait
    graph.tenants = [tenants] if isinstance(tenants, str) else tenants
    rule = role if isinstance(role, Rule) else Rule(role)
    graph.tools = ServerTools(graph.upstream, f"{name}.v{version}", rule, checked(tools))
    graph.add_node("call", graph.call)
    graph.add_edge(START, "call")
    graph.add_conditional_edges("call", lambda state: state.outcome, ENDS)
    return graph


class Gateway(Graph[Exchange]):
    upstream: Upstream
    tools: ServerTools
    tenants: Collection[str] | None
    wait: float

    def serves(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants

    def call(self, state: Exchange, ctx: Context) -> dict[str, object]:
        if not self.serves(ctx.tenant):  # the API can start any graph
            return _ended("denied", REFUSALS["denied"])
        try:
            if self.tools.is_observation(state.tool):
                return _answered(ctx.run(self.tools.action(state.tool, state.arguments)))
            listed = ctx.run(self.tools.check(state.tool, state.arguments))
        except Refused as refusal:
            return _ended("invalid_call", f"Nothing was done. {refusal}")
        except CallFailed as failure:
            return _ended("server_unavailable", f"Nothing was done. {str(failure).removeprefix('TryLater: ')}")
        token = proposal.set(Proposal(state.arguments, listed["input_schema"]))
        try:
            return self._perform(state, ctx, listed["output_schema"])
        finally:
            proposal.reset(token)

    def _perform(self, state: Exchange, ctx: Context, output_schema: dict[str, Any] | None) -> dict[str, object]:
        """If the server stays down the run fails, and so an operator is shown the approved call and can resume it."""
        try:
            value = ctx.run(self.tools.action(state.tool, state.arguments))
        except NotApproved as refusal:
            return _refused(refusal.decision)
        except Refused as refusal:
            return _ended("tool_changed", f"Nothing was done. {refusal}")
        except ResultTooLarge as error:
            return _ended("success", f"The call was carried out, so do not repeat it. {error}")
        if results.is_from_server(value):
            update = _answered(value)
        else:
            update = {"outcome": "success", "result": results.found(value, output_schema)}
        sent = Call.objects.get(run_id=ctx.run_id, kind=Kind.EFFECT).args
        if edits := {name: value for name, value in sent.items() if value != state.arguments.get(name)}:
            note = f"A reviewer changed these arguments before the call was made: {json.dumps(edits)}"
            update["result"] = results.with_note(update["result"], note)
        return update


def _answered(result: results.Result) -> dict[str, Any]:
    return {"outcome": "tool_error" if result["isError"] else "success", "result": result}


def _refused(decision: Decision) -> dict[str, object]:
    return _ended(decision.outcome, f"{REFUSALS[decision.outcome]} {decision.comment}".strip())


def _ended(outcome: str, words: str) -> dict[str, object]:
    return {"outcome": outcome, "result": results.error(words)}


def _title(call: ToolCall) -> str:
    values = [str(value)[:60] for value in call.arguments.values() if type(value) in (str, int, float) and value != ""]
    return " · ".join([call.tool.replace("_", " ").capitalize(), *values[:2]])


def _recent_runs(run: Run) -> Iterable[UUID]:
    """The member's calls that worked. An error often quotes a value only to say that there is no such thing."""
    if run.requester_id is None:
        return ()
    since = first_id((clock.now() - EVIDENCE_LASTS).timestamp())
    own = Run.objects.filter(requester_id=run.requester_id, pk__gte=since, graph=run.graph, fork_of=None)
    return own.filter(stop_reason="success").order_by("-pk").values_list("pk", flat=True)
