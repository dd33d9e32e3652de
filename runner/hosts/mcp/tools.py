"""The runner's tools that stand for a server's."""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

from runner import money
from runner.graph.actions import Action, Call, Report
from runner.graph.encoding import Json
from runner.graph.exceptions import Refused
from runner.graph.rules import Rule, Verdict
from runner.graph.tools import Tool, make_on_demand
from runner.hosts import edits
from runner.hosts.declarations import Declaration
from runner.hosts.mcp import repeats, results, schemas
from runner.hosts.mcp.upstream import LISTING_SECONDS, Upstream
from runner.hosts.signatures import OpenSignature

CHECK = "signoff_check"
# The journal finds a tool by its source, which begins with this. It is stored, so it does not follow this file's name.
_STORED_MODULE = "runner.hosts.mcp"


@dataclass(frozen=True)
class Proposal:
    """An effect as the agent asked for it, with the digest of the schema that it was checked against."""

    arguments: Mapping[str, Any]
    schema: str


proposal: ContextVar[Proposal] = ContextVar("mcp_proposal")  # set by the node, for the tool's thread


class ServerTools:
    """Any process can make any of them from its name, so a ticket is shown without asking the server."""

    def __init__(self, upstream: Upstream, graph: str, rule: Rule, declared: Mapping[str, Declaration]) -> None:
        self._upstream, self._graph, self._rule, self._declared = upstream, graph, rule, declared
        self._made: dict[str, Tool[..., Any]] = {}

        def check(call: Call, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
            offered = upstream.tools().result()
            listed = schemas.checked(offered, tool, arguments)
            if tool not in declared:
                _require_rules_to_apply(declared, offered)
            return {"input_schema": schemas.digest(listed), "output_schema": listed.output_schema}

        check.__module__, check.__qualname__ = _STORED_MODULE, f"{graph}.check"
        self.check: Tool[..., Any] = Tool("observation", check, name=CHECK, timeout=LISTING_SECONDS + 5, retries=0)
        for name in declared:
            self.get(name)
        make_on_demand(f"{_STORED_MODULE}:{graph}.tool", self.get)

    def is_observation(self, name: str) -> bool:
        return name in self._declared and self._declared[name].kind == "observation"

    def action(self, name: str, arguments: Mapping[str, Any]) -> Action[Any]:
        tool = self.get(name)
        return tool.restore(tool.signature.store(**arguments))

    def get(self, name: str) -> Tool[..., Any]:
        return self._made.get(name) or self._made.setdefault(name, self._make(name))

    def _make(self, name: str) -> Tool[..., Any]:
        def function(call: Call, /, **args: Any) -> Any:
            as_of = ""
            if tool.kind == "effect":
                asked = proposal.get()
                args = schemas.as_sent(args, asked.arguments)
                as_of = asked.schema
            return self._upstream.call(
                name,
                args,
                key=call.key,
                seconds=tool.timeout.total_seconds(),
                check=lambda listed: schemas.checked(listed, name, args, as_of=as_of),
            )

        function.__module__, function.__qualname__ = _STORED_MODULE, f"{self._graph}.tool"
        vars(function)["__signature__"] = inspect.signature(lambda call: None)
        declared = self._declared.get(name, Declaration())
        if declared.kind == "effect":
            options = dict(declared.options)
            if isinstance(scope := options.get("scope"), str):
                options["scope"] = lambda **args: args.get(scope, "")
            approval = _flagging_repeats(name, edits.for_untyped(declared.approval or self._rule, {}))
            report, describe = declared.report or _report, declared.describe or partial(_in_words, name)
            declared = replace(declared, approval=approval, options=options, report=report, describe=describe)
        tool = declared.tool(function, name)
        tool.signature = _Signature(name, function, Any)
        return tool


class _Signature(OpenSignature):
    def store(self, /, *args: object, **kwargs: object) -> dict[str, Json]:
        """A number that a reviewer typed stays a number, as the tool's rule and its server expect."""
        plain = {name: schemas.plain_number(v) if isinstance(v, Decimal) else v for name, v in kwargs.items()}
        return super().store(**plain)


def _require_rules_to_apply(declared: Mapping[str, Declaration], offered: Collection[str]) -> None:
    """Or a misspelt name, or a tool that the server has renamed, would swap a strict rule for the gateway's own."""
    for name, declaration in declared.items():
        if declaration.approval is not None and name not in offered:
            raise Refused(
                f"The gateway has a rule for `{name}`, and the server has no such tool. The rule may be meant for this "
                "one, so only declared tools can be called until a developer corrects the gateway's `tools`."
            )


def _flagging_repeats(tool: str, approval: Rule | Callable[..., Verdict]) -> Callable[..., Verdict]:
    def verdict(call: Call, /, **args: Any) -> Verdict:
        given = approval if isinstance(approval, Rule) else approval(call, **args)
        if not isinstance(given, Rule):
            return given
        editable = {name: test for name, test in given.editable.items() if name in args}
        return replace(
            given, editable=editable, flag=f"{given.flag} {repeats.warning(call.run_id, tool, args)}".strip()
        )

    return verdict


def _in_words(tool: str, /, **args: Any) -> str:
    words, amount = tool.replace("_", " ").capitalize(), args.get("amount")
    if type(amount) not in (int, float, Decimal):
        return words
    return f"{words}: {money.display(Decimal(str(amount)), str(args.get('currency', '')))}"


def _report(call: Call, result: Any) -> Report:
    if results.is_from_server(result) and result["isError"]:
        return Report("failed", "Answered with an error", results.text_of(result)[:500])
    return Report("done", "Done")
