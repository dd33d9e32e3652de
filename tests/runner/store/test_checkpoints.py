from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field

from runner import END, START, Graph, runs
from runner.graph import encoding
from runner.testing import Harness
from tests.support.graphs import Scratch, line

pytestmark = pytest.mark.django_db


class Colour(Enum):
    RED = "red"


class Awkward(BaseModel, strict=True):
    amount: Decimal = Decimal(0)
    colour: Colour | None = None
    when: datetime | None = None
    text: str = Field("", alias="Text")
    by_number: dict[int, float] = {}
    visits: list[dict[str, datetime]] = []
    pair: tuple[int, ...] = ()


AWKWARD = {
    "amount": Decimal("12345678901234567890.12345678901234567890"),
    "colour": Colour.RED,
    "when": datetime(2026, 7, 1, 9, 30, 0, 123456, tzinfo=ZoneInfo("Asia/Kathmandu")),
    "text": "nul \0 é 🙂",
    "by_number": {10: 0.1, 2: 1e300, 3: float("inf")},
    "visits": [{"at": datetime(2026, 10, 25, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/London"))}],
    "pair": (1, 2),
}


def pause(state, ctx):
    ctx.sleep(timedelta(hours=1))


def looping(node, steps, **options):
    graph = Graph("loop", Scratch, **options)
    graph.add_node("again", node)
    graph.add_edge(START, "again")
    graph.add_conditional_edges("again", lambda state: state.count < steps, {True: "again", False: END})
    return graph


def finished(graph):
    harness = Harness(graph)
    run = harness.start()
    harness.drain()
    harness.advance(timedelta(hours=1))
    return run


def test_a_resumed_run_sees_what_an_uninterrupted_one_does():
    seen = []

    def look(state, ctx):
        seen.append(state)

    finished(line(lambda state, ctx: AWKWARD, look, state=Awkward))
    finished(line(lambda state, ctx: AWKWARD, pause, look, state=Awkward))
    uninterrupted, resumed = seen
    assert repr(vars(resumed)) == repr(AWKWARD)
    assert repr(resumed) == repr(uninterrupted)


def test_changing_the_state_in_place_changes_nothing():
    def meddle(state, ctx):
        state.log[0]["inner"].append("meddled")
        state.log.append("meddled")
        state.count = 99
        return {"log": ["second"]}

    run = finished(line(lambda state, ctx: {"log": [{"inner": []}]}, meddle))
    assert (run.state.log, run.state.count) == ([{"inner": []}, "second"], 0)


def test_a_growing_state_is_stored_once():
    run = finished(looping(lambda state, ctx: {"count": state.count + 1, "log": ["x" * 1000]}, 200))
    stored = sum(len(encoding.dumps([row.changes, row.snapshot])) for row in run.row.checkpoints.all())
    assert len(run.state.log) == 200
    assert stored < 200 * 1100


def test_any_checkpoint_of_a_long_run_reads_back_from_a_near_snapshot():
    run = finished(looping(lambda state, ctx: {"count": state.count + 1}, 300))
    snapshots = [row.step for row in run.row.checkpoints.filter(snapshot__isnull=False).order_by("step")]
    run.row.checkpoints.filter(step__lt=snapshots[-1]).exclude(step=snapshots[-2]).delete()
    assert 300 - snapshots[-1] < 100
    assert [runs.state(run.row, step)["count"] for step in (snapshots[-2], 299, 300)] == [snapshots[-2], 299, 300]


def test_a_checkpoint_names_its_versions():
    run = finished(line(lambda state, ctx: {}, version=3, versions={"prompt": "p7"}))
    assert run.row.checkpoints.get(step=1).versions == {"format": 1, "graph": 3, "labels": {"prompt": "p7"}}


def test_a_loop_is_bounded():
    run = finished(looping(lambda state, ctx: {}, 1, max_steps=5))
    assert (run.status, run.stop_reason, run.row.step) == ("failed", "step_limit", 5)
