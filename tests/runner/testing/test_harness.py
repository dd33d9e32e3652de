import subprocess
import sys

import pytest

from runner import Call, effect
from runner.testing import Harness
from tests.support.graphs import doing, line

SCRIPT = """
import sys
import runner.scenarios
from runner.workflows.tutorial import graph
assert "django" not in sys.modules

from runner.testing import Harness
harness = Harness(graph)
run = harness.start({"user_request": "Can I get a refund?"})
harness.drain()
print(run.stop_reason)
harness.decide()
harness.drain()
print(run.stop_reason, run.state.approved)
"""


def test_it_works_in_a_plain_script_with_no_django_settings(new_product):
    assert "DJANGO_SETTINGS_MODULE" not in new_product.env
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, env=new_product.env, cwd=new_product.folder, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("human_interrupt\nsuccess True\n", "")
    assert list(new_product.folder.iterdir()) == []


@pytest.mark.django_db
def test_a_stub_stands_in_for_a_reconcile_only_inside_its_harness():
    @effect
    def ship(call: Call) -> str:
        return "shipped"

    ship.reconcile(lambda call: "own")
    values = []
    for is_stubbed in (True, False):
        harness = Harness(line(doing(ship)))
        if is_stubbed:
            harness.stub_reconcile(ship, lambda call: "stub")
        harness.crash(ship)
        run = harness.start()
        harness.drain()
        values.append(run.state.value)
    assert values == ["stub", "own"]
