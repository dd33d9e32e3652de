"""The lines between the places of a layout, as SVG paths."""

from dataclasses import dataclass
from itertools import pairwise

from console.picture.layout import BOX_HEIGHT, END_GAP, END_PITCH, LOOP_WIDTH, Layout, Line, Place

Point = tuple[float, float]
_PORT_GAP = 28


@dataclass(frozen=True)
class Stroke:
    path: str
    head: str
    middle: Point  # where its handle goes


def between(layout: Layout, line: Line) -> Stroke:
    first, *passed, last = line.places
    start, stop = _port(layout, line, 0, 1), _port(layout, line, -1, -2)
    points = [
        (start, first.y + BOX_HEIGHT / 2),
        (start, first.bottom),
        *((place.x, y) for place in passed for y in (place.top, place.bottom)),
        (stop, last.top),
        (stop, last.y - BOX_HEIGHT / 2),
    ]
    middle = (passed[0].x, passed[0].y) if passed else ((start + stop) / 2, (first.bottom + last.top) / 2 - 2)
    if line.goes_back:
        points.reverse()
    bends = (f"C{_at((a, (b + d) / 2), (c, (b + d) / 2), (c, d))}" for (a, b), (c, d) in pairwise(points))
    return Stroke(f"M{_at(points[0])}{''.join(bends)}", _head(points[-1], 0, -1 if line.goes_back else 1), middle)


def loop(place: Place) -> Stroke:
    x, y, reach = place.x - place.width / 2, place.y, LOOP_WIDTH + 4
    path = f"M{_at((x, y + 9))}C{_at((x - reach, y + 16), (x - reach, y - 12), (x, y - 9))}"
    return Stroke(path, _head((x, y - 9), 1, 0), (x - LOOP_WIDTH + 6, y))


def ending(place: Place, index: int) -> Stroke:
    """Its `middle` is the left edge of the ending's label."""
    x, y = place.x + place.width / 2, place.y + (index - (len(place.ends) - 1) / 2) * END_PITCH
    tip, bend = (x + END_GAP, y), x + END_GAP / 2 - 3
    path = f"M{_at((x, place.y))}C{_at((bend, place.y), (bend, y), (x + END_GAP - 6, y))}"
    return Stroke(path, _head(tip, 1, 0), tip)


def _port(layout: Layout, line: Line, end: int, beside: int) -> float:
    """Where a line meets a node. Lines that share a side are spread along it, those that go back from the left."""
    place = line.places[end]
    sharing = [other for other in layout.lines.values() if other.places[end] is place]
    alike = sorted((other for other in sharing if other.goes_back == line.goes_back), key=lambda o: o.places[beside].x)
    index = alike.index(line)
    if line.goes_back:
        return place.x - place.width / 2 + 10 + index * min(_PORT_GAP, (place.width / 2 - 10) / len(alike))
    return place.x + (index - (len(alike) - 1) / 2) * min(_PORT_GAP, place.width * 0.6 / len(alike))


def _head(tip: Point, across: int, down: int) -> str:
    x, y = tip[0] - 7 * across, tip[1] - 7 * down
    return f"M{_at(tip, (x - 4 * down, y - 4 * across), (x + 4 * down, y + 4 * across))}z"


def _at(*points: Point) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
