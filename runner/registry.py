"""The graphs that this process can run: those named in the `SIGNOFF_GRAPHS` setting, and any registered by hand."""

import sys
import traceback
from contextlib import suppress
from functools import cache, reduce
from importlib import import_module
from typing import Any

from django.conf import settings
from pydantic import BaseModel

from runner.errors import Invalid, kind_of
from runner.graph.builder import Graph
from runner.graph.exceptions import GraphError

QUESTION = "ask "  # begins the source of a question's call, where a tool's would stand
Graphs = dict[tuple[str, int], Graph[Any]]
_registered: Graphs = {}
_children: Graphs = {}  # of the registered ones. Only other runs start theirs


def register(graph: Graph[Any]) -> None:
    if _registered.get((graph.name, graph.version)) is not graph:
        graph.validate()
        _children.update(_started_by([graph]))
        _registered[graph.name, graph.version] = graph


def register_child(graph: Graph[Any]) -> None:
    """For a graph that `Graph.starts` did not find. Only this process can then run it."""
    if loaded().get(key := (graph.name, graph.version)) is not graph:
        graph.validate()
        _children.update(_started_by([graph]))
        (_registered if key in _registered else _children)[key] = graph


def loaded() -> Graphs:
    references = tuple(getattr(settings, "SIGNOFF_GRAPHS", ()))
    return _configured_children(references) | _children | _configured(references) | _registered


def startable() -> set[str]:
    """The names of the graphs that were loaded for their own sake, and not only because another starts their runs."""
    return {name for name, _ in _configured(tuple(getattr(settings, "SIGNOFF_GRAPHS", ()))) | _registered}


def get_startable(name: str) -> Graph[Any]:
    graph = get(name)
    if name not in startable():
        message = f"Only other runs start `{name}`. To start it alone, add it to SIGNOFF_GRAPHS."
        raise Invalid(message, code="unknown_graph")
    return graph


def _started_by(graphs: list[Graph[Any]]) -> Graphs:
    found: Graphs = {}
    while graphs:
        for child in graphs.pop().starts:
            if (child.name, child.version) not in found:
                child.validate()
                found[child.name, child.version] = child
                graphs.append(child)
    return found


@cache
def _configured_children(references: tuple[str, ...]) -> Graphs:
    return _started_by(list(_configured(references).values()))


def latest() -> dict[str, Graph[Any]]:
    """By name, the version that new runs take."""
    return {name: graph for (name, _), graph in sorted(loaded().items())}


def listed() -> dict[str, Graph[Any]]:
    """The graphs that a page may offer to start, by name."""
    names = startable()
    return {name: graph for name, graph in latest().items() if graph.listed and name in names}


def for_requesters() -> list[str]:
    """The names of the graphs that forms and imports offer."""
    return [name for name, graph in listed().items() if graph.started_by == "requester"]


def successor(name: str, version: int) -> Graph[Any] | None:
    """What takes up a run of this version: that version, or else the highest with an upgrade from it."""
    graphs = loaded()
    if own := graphs.get((name, version)):
        return own
    heirs = [graph for graph in graphs.values() if graph.name == name and version in graph.upgrades]
    return max(heirs, key=lambda graph: graph.version, default=None)


def upgradable() -> set[tuple[str, int]]:
    return {(graph.name, version) for graph in loaded().values() for version in graph.upgrades}


def get(name: str) -> Graph[Any]:
    graphs = latest()
    if name not in graphs:
        raise Invalid(f"There is no graph called {name!r}. The graphs are: {', '.join(graphs)}.", code="unknown_graph")
    return graphs[name]


@cache
def _configured(references: tuple[str, ...]) -> dict[tuple[str, int], Graph[Any]]:
    graphs: dict[tuple[str, int], Graph[Any]] = {}
    for reference in references:
        graph = _import(reference)
        if graphs.setdefault((graph.name, graph.version), graph) is not graph:
            raise GraphError(f"{reference} is a second graph called `{graph.name}` with version {graph.version}.")
    return graphs


def _import(reference: str) -> Graph[Any]:
    module, _, attribute = reference.partition(":")
    if not module or not attribute or module.endswith(".py") or "/" in module:
        raise GraphError(
            f"SIGNOFF_GRAPHS holds {reference!r}. Write each graph as module:attribute, such as payouts:graph."
        )
    try:
        graph = getattr(import_module(module), attribute)
        if not isinstance(graph, Graph):
            raise GraphError(f"It is {kind_of(graph)}, not a Graph.")
        graph.validate()
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        cause = error if isinstance(error, GraphError) else f"{type(error).__name__}: {error}"
        raise GraphError(f"Could not load {reference}{place}: {cause}") from error
    return graph


def source_of(model: object) -> str:
    return f"{QUESTION}{model.__module__}:{model.__qualname__}" if isinstance(model, type) else ""


def find_model(source: str) -> type[BaseModel] | None:
    """The model of a question's answer, unless it is a local class, of which other processes have only the schema."""
    loaded()
    module, _, name = source.removeprefix(QUESTION).partition(":")
    with suppress(KeyError, AttributeError):
        found: object = reduce(getattr, name.split("."), sys.modules[module])
        if isinstance(found, type) and issubclass(found, BaseModel):
            return found
    return None
