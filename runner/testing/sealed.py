"""A harness in which no tool's own code runs unless a scenario says that it may."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel

from runner.graph.builder import Graph
from runner.graph.exceptions import NotFound
from runner.graph.scenarios import Scenario
from runner.graph.tools import Tool
from runner.models.run import Status
from runner.store.halts import Stopped
from runner.testing.harness import Harness

S = TypeVar("S", bound=BaseModel)


class SealedHarness(Harness[S]):
    def __init__(self, graph: Graph[S], scenario: Scenario) -> None:
        super().__init__(graph)
        self._scenario = scenario
        self.refusals: list[str] = []  # kept here, where no node can catch them
        for crash in scenario.crashes:
            self.crash(crash.tool, crash.when)

    @property
    def missed_crashes(self) -> list[str]:
        return [tool for tool, pending in self._crashes.items() if pending]

    def _code(self, tool: Tool[..., Any]) -> Callable[..., object]:
        def refuse(*_: object, **__: object) -> NoReturn:
            raise Stopped(Status.FAILED, "error", self._refuse(f"The {tool.kind} `{tool.name}`"))

        return self._allowed(tool.function, tool, tool.name) or refuse

    def _reconciler(self, tool: Tool[..., Any]) -> Callable[..., object] | None:
        def refuse(*_: object, **__: object) -> NoReturn:
            raise NotFound(self._refuse(f"The reconcile of `{tool.name}`"))

        return tool.reconciler and (self._allowed(tool.reconciler, tool.reconciler, f"{tool.name}.reconcile") or refuse)

    def _allowed(self, own: Callable[..., object], *names: Callable[..., object] | str) -> Callable[..., object] | None:
        for name in names:
            if name in self._scenario.stubs:
                return _as_function(self._scenario.stubs[name])
        return own if any(name in self._scenario.safe for name in names) else None

    def _refuse(self, what: str) -> str:
        self.refusals.append(f"{what} was not run: the scenario has it in neither `stubs` nor `safe`.")
        return self.refusals[-1]


def _as_function(stub: Any) -> Callable[..., object]:
    def fixed(*_: object, **__: object) -> object:
        if is_error:
            raise stub
        return stub

    is_error = isinstance(stub, Exception) or (isinstance(stub, type) and issubclass(stub, Exception))
    return stub if callable(stub) and not is_error else fixed
