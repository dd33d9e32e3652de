"""A graph as an SVG picture, drawn on the server. Pages that show one link `console/picture.css`."""

from console.picture.drawing import draw
from console.picture.targets import node_target, route_target

__all__ = ["draw", "node_target", "route_target"]
