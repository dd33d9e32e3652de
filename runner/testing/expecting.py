"""Holding a run to an `Expect`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runner.engine.trajectory import StoredTrajectory
from runner.graph.actions import Action
from runner.graph.evals import Effect, Trajectory
from runner.graph.scenarios import AnyTool, Expect
from runner.models import Run
from runner.models.run import Status
from runner.testing.harness import Harness, name_of
from runner.testing.matching import matches, narrowed, show
from runner.testing.view import cause


@dataclass(frozen=True)
class Problem:
    what: str
    expected: str = ""
    actual: str = ""

    def __str__(self) -> str:
        return f"{self.what}\n  expected: {self.expected}\n  actual:   {self.actual}" if self.expected else self.what


def problems(expect: Expect, run: Run, harness: Harness[Any]) -> Iterator[Problem]:
    seen: Trajectory[Any] = StoredTrajectory(run, harness.graph)
    # A run that broke is wrong unless the scenario says that it should.
    is_broken = run.status in (Status.FAILED, Status.HELD)
    if run.stop_reason != expect.stop_reason and (expect.stop_reason or is_broken):
        actual = f"{run.stop_reason}{cause(run)}"
        yield Problem("Wrong stop reason", expect.stop_reason or "a run that is neither failed nor held", actual)
    if expect.route is not None:
        yield from _names("route", expect.route, seen.route)
    if isinstance(expect.checkpoints, int):
        yield from _values("number of checkpoints", expect.checkpoints, seen.checkpoints)
    elif expect.checkpoints is not None:
        positions = run.checkpoints.order_by("step").values_list("position", flat=True)
        stored = ["+".join(position.get("nodes", ())) or "done" for position in positions]
        yield from _names("checkpoints", expect.checkpoints, stored)
    for node, changes in (expect.changes or {}).items():
        yield from _changes(node, changes, seen)
    if expect.state:
        yield from _values("state", expect.state, seen.state)
    if expect.tickets is not None:
        yield from _values("tickets", expect.tickets, seen.tickets)
    if expect.effects is not None:
        yield from _effects(expect.effects, [effect for effect in seen.effects if effect.may_have_happened])
    if expect.events is not None:
        yield from _names("order of tickets and effects", expect.events, seen.events)
    for tool, count in (expect.calls or {}).items():
        yield from _values(f"number of calls to `{name_of(tool)}`", count, len(harness.calls(tool)))
    if expect.alerts is not None:
        yield from _names("alerts", expect.alerts, list(run.alerts.order_by("pk").values_list("kind", flat=True)))


def _values(what: str, expected: object, actual: object) -> Iterator[Problem]:
    if not matches(expected, actual):
        yield Problem(f"Wrong {what}", show(expected), show(narrowed(actual, expected)))


def _names(what: str, expected: Sequence[str], actual: Sequence[str]) -> Iterator[Problem]:
    if not matches(expected, actual):
        yield Problem(f"Wrong {what}", _listed(expected), _listed(actual))


def _changes(node: str, expected: Mapping[str, object], seen: Trajectory[Any]) -> Iterator[Problem]:
    what = f"Wrong state change by `{node}`"
    step = next((step for step in reversed(seen.steps) if node in step.nodes), None)
    if step is None:
        yield Problem(what, show(expected), "the node has not finished")
        return
    after = seen.state_at(step.number)
    actual = {field: getattr(after, field, None) for field in step.changes}
    if actual.keys() != expected.keys() or not matches(expected, actual):
        shown = {field: narrowed(value, expected.get(field)) for field, value in actual.items()}
        yield Problem(what, show(expected), show(shown))


def _effects(expected: Sequence[Action[Any] | AnyTool], actual: Sequence[Effect]) -> Iterator[Problem]:
    if len(expected) != len(actual) or not all(map(_is, expected, actual)):
        wanted = [_call(one.tool.name, one.stored) if isinstance(one, Action) else name_of(one) for one in expected]
        yield Problem("Wrong effects", _listed(wanted), _listed([_call(one.tool, one.args) for one in actual]))


def _is(expected: Action[Any] | AnyTool, effect: Effect) -> bool:
    if isinstance(expected, Action):
        return expected.tool.name == effect.tool and expected == expected.tool.restore(effect.args)
    return name_of(expected) == effect.tool


def _call(tool: str, args: Mapping[str, object]) -> str:
    return f"{tool}({', '.join(f'{name}={show(value)}' for name, value in args.items())})"


def _listed(names: Sequence[object]) -> str:
    return ", ".join("..." if name is ... else str(name) for name in names) or "none"
