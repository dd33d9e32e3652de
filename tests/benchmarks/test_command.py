import re
import subprocess
import sys

import pytest

from tests.benchmarks.cases import CASES
from tests.benchmarks.goals import GOALS
from tests.support import programs
from tests.support.product import ROOT


def benchmark(*words):
    return subprocess.run([sys.executable, "-m", "tests.benchmarks", *words], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.integration
def test_a_tiny_round_pays_every_refund_once_and_reports_it():
    programs.postgres("initdb"), programs.find("redis-server", "redis-server")
    done = benchmark("--rounds", "1", "--shrink", "100", "refunds.signoff")
    assert done.returncode == 0, done.stderr  # the case itself counts the effects in the ledger
    assert re.findall(r"^\| (Refunds a second|`.*`) \|", done.stdout, re.M) == ["Refunds a second", "`refunds.signoff`"]
    assert "not compared" in done.stdout


def test_every_goal_names_cases_that_exist():
    for goal in GOALS:
        assert goal.case in CASES
        assert not goal.against or any(re.fullmatch(goal.against, name) for name in CASES), goal
