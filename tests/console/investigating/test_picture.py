from itertools import combinations
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from console.picture import draw
from runner import END, START, End, Graph
from runner.graph.routes import label
from runner.workflows.refund.graph import graph as refund
from tests.support.graphs import Scratch

NAMES = ["a", "b", "c", "d", "e_with_quite_a_long_name"]


@settings(max_examples=60, deadline=None)
@given(st.tuples(*[st.integers(0, i) for i in range(5)]), st.lists(st.tuples(*[st.sampled_from(NAMES)] * 2)))
def test_any_graph_is_drawn_whole_and_no_box_covers_another(parents, more):
    graph = Graph("g", Scratch)
    edges = [([START, *NAMES][parent], name) for parent, name in zip(parents, NAMES, strict=True)]
    edges += [*more, (START, END), *((name, end) for name in NAMES for end in (END, End('<"no">')))]
    for name in NAMES:
        graph.add_node(name, lambda state, ctx: None)
    for edge in edges:
        graph.add_edge(*edge)
    svg = ElementTree.fromstring(draw(graph)).find("svg")
    expected = {f"node:g.{name}" for name in NAMES} | {f"route:g.{a}:{label(b)}" for a, b in edges}
    assert sorted(part.get("data-target") for part in svg.findall("g[@data-target]")) == sorted(expected)
    boxes = [[int(box.get(name)) for name in ("x", "y", "width", "height")] for box in svg.iter("rect")]
    assert all(0 <= x <= int(svg.get("width")) - w and 0 <= y <= int(svg.get("height")) - h for x, y, w, h in boxes)
    for (x, y, w, h), (left, top, width, height) in combinations(boxes, 2):
        assert x + w <= left or left + width <= x or y + h <= top or top + height <= y


def test_a_link_is_named_with_its_state():
    links = {"node:refund.pay": "/a?b&c", "route:refund.review:pay": "/d"}
    svg = ElementTree.fromstring(draw(refund, off={"node:refund.pay"}, link=links.get))
    assert {link.get("href"): link.get("aria-label") for link in svg.iter("a")} == {
        "/a?b&c": "Node pay, switched off",
        "/d": "Route from review to pay, on approved",
    }
