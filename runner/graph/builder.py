"""Declaring a graph."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic, TypeVar, overload

from pydantic import BaseModel, ValidationError

from runner.errors import Invalid, kind_of
from runner.graph import encoding, sensitive, validation, zones
from runner.graph.actions import Call
from runner.graph.context import Context
from runner.graph.evals import Trajectory
from runner.graph.evidence import Sources
from runner.graph.exceptions import GraphError
from runner.graph.routes import Choice, Routes, Target
from runner.graph.scenarios import Scenario
from runner.graph.state import StateSchema, Stored, Update
from runner.graph.tools import Tool

S = TypeVar("S", bound=BaseModel)
Node = Callable[[S, Context], Update | None]
Check = Callable[[Trajectory[S]], str | None]
Upgrade = Callable[[dict[str, Any]], Mapping[str, Any]]
U = TypeVar("U", bound=Upgrade)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The most that one run's calls may record. The call that goes over it fails the run as `budget`."""

    tokens: int | None = None
    cost: Decimal | None = None


def _first_values(input: BaseModel, state: type[BaseModel]) -> str:
    """What lists call a run, unless its graph gives a `title`."""
    marks = sensitive.marks_of(state, type(input))
    shown = [(name, value) for name, value in input if name in input.model_fields_set and not marks.field(name)]
    values = [
        value if isinstance(value, str) else f"{name.replace('_', ' ')} {value}"
        for name, value in shown
        if type(value) in (str, int, Decimal) and value != ""
    ]
    return " · ".join(values[:3])


class Graph(Generic[S]):
    def __init__(
        self,
        name: str,
        state: type[S],
        *,
        input: type[BaseModel] | None = None,
        version: int = 1,
        versions: Mapping[str, str] | None = None,
        max_steps: int = 10_000,
        budget: Budget | None = None,
        title: Callable[[Any], str] | None = None,
        started_by: str = "requester",
        on_cancel: "Graph[Any] | None" = None,
        evidence: bool | Sources = False,
        listed: bool = True,
    ) -> None:
        validation.check_name("A graph", name)
        for model in (state, input or state):
            if not (isinstance(model, type) and issubclass(model, BaseModel)):
                raise GraphError(f"Graph `{name}`: its state and input must be Pydantic models, not {model!r}.")
        for option, number in (("version", version), ("max_steps", max_steps)):
            if not isinstance(number, int) or number < 1:
                raise GraphError(f"Graph `{name}`: `{option}` must be a whole number from 1, not {number!r}.")
        if not isinstance(evidence, bool | Sources):
            raise GraphError(f"Graph `{name}`: `evidence` must be True or False, not {evidence!r}.")
        self.name = name
        self.state = StateSchema(state)
        self.input = input or state
        self.version = version
        self.versions = {label: str(value) for label, value in (versions or {}).items()}
        self.max_steps = max_steps
        self.budget = budget or Budget()
        self.title = title or (lambda request: _first_values(request, state))
        self.started_by = started_by  # the role that a person needs to start it. Forms offer only a requester's
        self.listed = listed  # among the kinds of request that pages offer
        self.evidence = evidence  # with True, the person's words are the run's input
        if not isinstance(on_cancel, Graph | None):
            raise GraphError(f"Graph `{name}`: `on_cancel` must be a graph, not {kind_of(on_cancel)}.")
        self.on_cancel = on_cancel
        self.nodes: dict[str, Node[S]] = {}
        self.routes = Routes()
        self.checks: dict[str, Check[S]] = {}
        self.disregarded: dict[str, Callable[[Call, Any], bool] | None] = {}  # by tool's name
        self.upgrades: dict[int, Upgrade] = {}
        self.scenarios: dict[str, Scenario] = {}

    @overload
    def add_node(self, node: Node[S], /) -> None: ...
    @overload
    def add_node(self, name: str, node: Node[S], /) -> None: ...
    def add_node(self, first: Any, second: Any = None, /) -> None:
        name, node = (first, second) if isinstance(first, str) else (getattr(first, "__name__", repr(first)), first)
        if name in self.nodes:
            raise GraphError(f"Graph `{self.name}` already has a node `{name}`.")
        validation.check_node(name, node)
        self.nodes[name] = node

    def add_edge(self, source: str, target: Target) -> None:
        """Several edges out of one node run in parallel."""
        validation.check_edge(source, target)
        self.routes.add(source, target)

    def add_fallback(self, source: str, target: str, fallback: Target) -> None:
        """While the route from `source` to `target` is switched off, go to `fallback` and do not hold the run."""
        validation.check_edge(source, target, fallback)
        if target not in self.routes.targets(source):
            raise GraphError(f"Graph `{self.name}` has no route from `{source}` to `{target}`. Add the edge first.")
        self.routes.fallbacks[source, target] = fallback

    def add_conditional_edges(
        self, source: str, choose: Callable[[S], object], targets: Mapping[Any, Target] | Iterable[Target]
    ) -> None:
        """After `source`, go to `targets[choose(state)]`. With a list of targets, `choose` returns one of them."""
        mapping = dict(targets) if isinstance(targets, Mapping) else {target: target for target in targets}
        validation.check_edge(source, *mapping.values())
        validation.check_function(f"The condition after `{source}`", choose, "state")
        self.routes.add(source, Choice(choose, mapping))

    def check(self, function: Check[S]) -> Check[S]:
        """Register an eval, run whenever a run waits for a person or ends. It returns what is wrong, or None."""
        if self.checks.setdefault(function.__name__, function) is not function:
            raise GraphError(f"Graph `{self.name}` already has a check `{function.__name__}`.")
        return function

    def disregard(self, effect: Tool[..., Any], *, when: Callable[[Call, Any], bool] | None = None) -> None:
        """Let a run be asked for again although it performed `effect`, such as a letter.

        With `when`, only if that says of `(call, result)` that the effect came to nothing, as a failed refund has.
        """
        if not isinstance(effect, Tool) or effect.kind != "effect":
            raise GraphError(f"Graph `{self.name}` can disregard only an effect, not {effect!r}.")
        if when is not None:
            validation.check_function(f"The `when` for `{effect.name}`", when, "call", "result")
        self.disregarded[effect.name] = when

    def upgrade(self, *, from_version: int) -> Callable[[U], U]:
        """Register a function that turns the state `dict` of an earlier version into this version's.

        A worker that does not have a run's own version then takes the run over with this one.
        """
        if not isinstance(from_version, int) or not 1 <= from_version < self.version:
            raise GraphError(f"Version {self.version} of `{self.name}` cannot upgrade from version {from_version!r}.")

        def register(function: U) -> U:
            if self.upgrades.setdefault(from_version, function) is not function:
                raise GraphError(f"Graph `{self.name}` already has an upgrade from version {from_version}.")
            return function

        return register

    def upgraded(self, stored: Stored, version: int) -> Stored:
        """A state that `version` stored, as this version stores it. With no upgrade from there, it is unchanged."""
        if version not in self.upgrades:
            return stored
        try:
            values = self.upgrades[version](zones.restore(encoding.copy(stored)))
        except Exception as error:
            raise GraphError(f"The upgrade from version {version} raised {type(error).__name__}: {error}") from error
        if not isinstance(values, Mapping):
            raise GraphError(f"The upgrade from version {version} must return the state as a dict.")
        if unknown := self.state.unknown_fields(values):
            raise GraphError(f"The upgrade from version {version} left `{unknown[0]}`, which is not a field.")
        try:
            return self.state.store(values)
        except ValidationError as error:
            cause = Invalid.from_validation(error)
            raise GraphError(f"The upgrade from version {version} gave a state that does not fit: {cause}") from None

    @property
    def sensitive_fields(self) -> list[str]:
        marks = sensitive.marks_of(self.state.model, self.input)
        return [name for name in self.state.model.model_fields if marks.field(name)]

    @property
    def starts(self) -> "list[Graph[Any]]":
        """The graphs whose runs it may start, as far as can be told: its `on_cancel`, and those that its nodes name."""
        named: list[object] = [self.on_cancel]
        for node in self.nodes.values():
            with suppress(TypeError, ValueError):  # it is no plain function, or names a variable that has no value yet
                scope = inspect.getclosurevars(inspect.unwrap(node))
                named += [*scope.nonlocals.values(), *scope.globals.values()]
        return [value for value in named if isinstance(value, Graph) and value is not self]

    def add_scenarios(self, *scenarios: Scenario) -> None:
        """Declare how the graph must behave. `signoff gate` plays them."""
        for scenario in scenarios:
            if not isinstance(scenario, Scenario):
                raise GraphError(f"Graph `{self.name}`: {kind_of(scenario)} is not a Scenario.")
            if self.scenarios.setdefault(scenario.name, scenario) is not scenario:
                raise GraphError(f"Graph `{self.name}` already has a scenario {scenario.name!r}.")

    def validate(self) -> None:
        """Raise `GraphError` unless every run can find its way to an end. Called when the graph is loaded."""
        problems = [
            *validation.route_problems(self.nodes, self.routes),
            *validation.state_problems(self.state.model, self.input),
        ]
        for name, field in self.on_cancel.input.model_fields.items() if self.on_cancel else ():
            if field.is_required() and name not in self.state.model.model_fields:
                problems.append(f"its `on_cancel` graph needs `{name}`, which is no field of its state")
        if problems:
            raise GraphError(f"Graph `{self.name}`: {'; '.join(problems)}.")
