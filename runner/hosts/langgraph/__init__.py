"""Runs a compiled LangGraph graph as it is, with Signoff's inbox, journal and switches."""

try:
    import langgraph.graph  # noqa: F401
except ImportError:
    raise ImportError("Hosting a LangGraph graph needs its extra: pip install '.[langgraph]'") from None

from runner.hosts.langgraph.graph import host
from runner.hosts.langgraph.saver import DjangoSaver

__all__ = ["DjangoSaver", "host"]
