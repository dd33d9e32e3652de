"""Logs, spans and metrics of a real server."""

import json
import logging

import httpx
import pytest
from django.core.exceptions import ImproperlyConfigured

from console import environment
from runner import Call, logs, observation, runs, tasks
from runner.masking import MASK
from runner.testing import Harness
from tests.support.fake_collector import FakeCollector, attributes
from tests.support.graphs import line
from tests.support.programs import eventually

IBAN = "GB33BUKB20201555555555"
GRAPH = """
import logging
from typing import Annotated
from pydantic import BaseModel
from runner import END, START, Call, Graph, Rule, Sensitive, effect

log = logging.getLogger("mine")

class State(BaseModel):
    iban: Annotated[str, Sensitive]

@effect(approval=Rule("finance"))
async def pay(call: Call) -> str:
    log.info("In a tool,\\non two lines")
    return "paid"

def act(state, ctx):
    log.info("In a node for %s", state.iban)
    ctx.run(pay())
    return {}

graph = Graph("noisy", State)
graph.add_node(act)
graph.add_edge(START, "act")
graph.add_edge("act", END)
"""


def test_a_server_logs_json_with_the_run_and_exports_its_spans(product):
    (product.folder / "noisy.py").write_text(GRAPH)
    (api, finance) = product.members(rosa="requester", fiona="finance")
    with FakeCollector() as collector:
        server = product.serve(
            SIGNOFF_GRAPHS="noisy:graph",
            SIGNOFF_LOG_FORMAT="json",
            SIGNOFF_LOG_LEVEL="info",
            SIGNOFF_METRICS_TOKEN="sesame",
            OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
            OTEL_EXPORTER_OTLP_HEADERS="x-key=secret",
        )
        run = api.start("noisy", {"iban": IBAN})
        server.wait_for("Run stopped: waiting")
        finance.decide(finance.items("tickets")[0]).raise_for_status()
        server.wait_for("Run stopped: done")
        eventually(lambda: collector.named("graph done"), what="the last span")
        metrics = httpx.get(f"{product.url}/metrics", headers={"Authorization": "Bearer sesame"}, trust_env=False)
        server.stop()

    records = [json.loads(text) for text in server.output().splitlines() if text.startswith("{")]
    ours = [
        r["message"] for r in records if (r.get("run_id"), r.get("tenant"), r.get("graph")) == (run, "shop", "noisy")
    ]
    stops = ["Run stopped: waiting (human_interrupt)", "Run stopped: done (success)"]
    assert ours == [f"In a node for {MASK}", stops[0], f"In a node for {MASK}", "In a tool,\non two lines", stops[1]]
    assert {span.trace_id.hex() for span in collector.spans} == {run.replace("-", "")}
    assert {(path, headers["x-key"]) for path, headers, _ in collector.requests} == {("/v1/traces", "secret")}
    assert MASK in attributes(collector.named("checkpoint act")[0])["signoff.changes"]
    assert IBAN not in server.output() + str(collector.spans)
    assert "signoff_workers 1.0" in metrics.text


def test_plain_lines_name_the_run_and_a_late_message_logs_no_second_stop(transactional_db, caplog):
    @observation
    def look(call: Call) -> str:
        logging.getLogger("mine").warning("Looking")
        return ""

    caplog.set_level(logging.INFO)
    caplog.handler.addFilter(named := logs.RunFilter())
    harness = Harness(line(lambda state, ctx: {"value": ctx.run(look())}))
    run = runs.start("line", {}, tenant=harness.tenant, by=harness.requester)
    tasks.advance(str(run.pk))
    tasks.advance(str(run.pk))
    logging.getLogger("mine").warning("Afterwards")
    caplog.handler.removeFilter(named)

    about = f"[run_id={run.pk} tenant={harness.tenant} graph=line]"
    assert [logs.PlainFormatter().format(record).split(" ", 2)[2] for record in caplog.records] == [
        f"WARNING mine {about}: Looking",
        f"INFO signoff.worker {about}: Run stopped: done (success)",
        "WARNING mine: Afterwards",
    ]


def test_a_traceback_stays_on_its_json_line(caplog):
    logging.getLogger("mine").error("Oh", exc_info=ValueError("no\nluck"))
    text = logs.JsonFormatter().format(caplog.records[0])
    assert "\n" not in text
    assert json.loads(text)["exception"] == "ValueError: no\nluck"


def test_an_unknown_format_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("SIGNOFF_LOG_FORMAT", "xml")
    with pytest.raises(ImproperlyConfigured, match="SIGNOFF_LOG_FORMAT must be one of plain, json, not 'xml'"):
        environment.choice("SIGNOFF_LOG_FORMAT", "plain", "json")
