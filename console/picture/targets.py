"""The parts of a picture go by the names that switches give them."""


def node_target(graph: str, node: str) -> str:
    return f"node:{graph}.{node}"


def route_target(graph: str, source: str, target: str) -> str:
    return f"route:{graph}.{source}:{target}"
