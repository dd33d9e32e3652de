import pytest
from django.db import connection

from runner import runs
from tests.benchmarks import plans, seeding


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Needs TEST_DATABASE=postgresql")
def test_a_batch_does_not_read_the_batches_before_it_though_the_planner_has_not_seen_them(cast):
    def start(keys):
        request = {"order": "1001", "amount": "5", "currency": "GBP"}
        return runs.start_many("refund", [(f"key-{key}", request) for key in keys], tenant="other")

    seeding.seed(runs=10_000, waiting=100)
    start(range(300))
    with plans.explained() as sent:
        start(range(300, 320))
    assert sum(plan.rows for plan in sent) < 100
