"""The names of what can be switched off."""


def graph(name: str) -> str:
    return f"graph:{name}"


def node(graph: str, name: str) -> str:
    return f"node:{graph}.{name}"


def route(graph: str, source: str, target: str) -> str:
    return f"route:{graph}.{source}:{target}"


def tool(name: str) -> str:
    return f"tool:{name}"
