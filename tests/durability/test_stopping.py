"""With a lease this long, a run that goes on was handed over: it did not lapse."""

import os
import signal

import pytest

from tests.durability.conftest import Staged
from tests.support.programs import eventually


@pytest.fixture(scope="module")
def patient_workers(cluster):
    cluster.start_workers(SIGNOFF_LEASE_SECONDS="3600")
    yield
    cluster.stop_workers()


@pytest.mark.usefixtures("patient_workers")
def test_sigterm_hands_over_a_run_that_is_stuck_in_its_node(cluster, stage):
    run = stage(hold="node")
    stopping = run.holder()
    os.kill(stopping, signal.SIGTERM)
    run.assert_did_everything_once()
    assert "resume:handover" in run.trace()
    eventually(lambda: stopping not in cluster.workers())


@pytest.mark.usefixtures("patient_workers")
def test_sigterm_waits_for_a_send_and_starts_no_other(cluster, stage):
    run = stage(hold="email")
    stopping = run.holder()
    os.kill(stopping, signal.SIGTERM)
    stage(sleep=2).assert_did_everything_once()
    assert (stopping in cluster.workers(), cluster.rosa.run(run.id)["status"]) == (True, "running")
    run.go()
    run.assert_did_everything_once()
    assert "resume:handover" in run.trace()
    assert "interrupt:in_doubt" not in run.trace()


def test_a_tool_s_timeout_works_in_one_process(product):
    (rosa,) = product.members(rosa="requester")
    product.serve(SIGNOFF_GRAPHS="tests.durability.staged:graph", STAGED_TIMEOUT="1")
    run = Staged(rosa, product.folder, hold="email")
    assert rosa.wait_for(run.id, "held")["stop_reason"] == "in_doubt"
    run.go()
    run.assert_did_everything_once()
