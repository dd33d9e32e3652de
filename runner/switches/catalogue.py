"""What there is to switch, in every version of every loaded graph."""

from difflib import get_close_matches

from runner import registry
from runner.errors import Invalid
from runner.graph import targets
from runner.graph.tools import loaded_tools
from runner.models import Switch
from runner.models.fields import storable


def known_targets() -> list[str]:
    """A route to an end leads to no node, so there is nothing on it to stop."""
    known = []
    for graph in registry.loaded().values():
        known += [targets.graph(graph.name), *(targets.node(graph.name, node) for node in graph.nodes)]
        for source in graph.routes.edges:
            known += [
                targets.route(graph.name, source, to) for to in graph.routes.targets(source) if isinstance(to, str)
            ]
    return list(dict.fromkeys([*known, *sorted(targets.tool(tool.name) for tool in loaded_tools())]))


def require_known(tenant_id: int, target: str) -> None:
    """One that is off counts as known, so that it can be switched on after its code has gone."""
    known = known_targets()
    if target in known or Switch.objects.filter(tenant_id=tenant_id, target=storable(target)).exists():
        return
    close = get_close_matches(target[:200], known, n=1)
    hint = f"Did you mean {close[0]}?" if close else "Write graph:G, node:G.NODE, route:G.FROM:TO or tool:NAME."
    raise Invalid(f"There is nothing called {target[:200]!r} to switch. {hint}", code="unknown_target")
