import json
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps

from runner.workflows.refund import limits
from runner.workflows.refund.models import Assessment
from runner.workflows.refund.policy.assessments import STORED_FACTS
from tests.compatibility import dumps
from tests.support.shop import add_order, ask, decide

ADD_LIMITS = """INSERT INTO refund_limits
(currency, version, two_signers_from, window_days, unsigned_below, set_at, set_by_id, tenant_id)
SELECT '{}', 2, {}, 30, {}, '2026-01-01 00:00:00', id, tenant_id FROM runner_member ORDER BY id LIMIT 1"""
READ = """
import json
from datetime import timedelta
from django.utils import timezone
from runner import registry, sweeper
from runner.models import Ticket
from runner.store import clock, wakeups
from runner.workflows.refund.models import Assessment, PolicyVersion
from runner.workflows.refund.policy import versions
found = [versions.current(row.tenant_id, row.currency).summary for row in PolicyVersion.objects.order_by("currency")]
figures = [[str(one.two_signers_from), str(one.unsigned_below), one.window_days] for one in found]
wakeups.muted.set(True)
waiting = Ticket.objects.filter(run__key="half-signed")
clock.shift.set(waiting.get().created_at - timezone.now() + timedelta(minutes=5))
registry.latest(), sweeper.recheck_tickets()
listed = waiting.values_list("signers", "rule_version").get()
print(json.dumps([figures, sorted(Assessment.objects.values_list("units", "sent_units")), listed]))
"""


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def test_the_first_release_s_limits_become_rules(request, tmp_path, database):
    with dumps.installation(tmp_path, database == "postgresql" and request.getfixturevalue("postgres")) as product:
        dumps.load(product, dumps.FOLDER / f"first.{database}.sql")
        for figures in [("EUR", 25050, 1999), ("GBP", 200000, "NULL"), ("JPY", 150000, "NULL")]:
            dumps.execute(product, ADD_LIMITS.format(*figures))
        product.command("migrate")
        figures, assessed, listed = json.loads(product.command("shell", "-v0", "-c", READ).stdout)
    assert figures == [["250.50", "19.99", 30], ["2000.00", "None", 30], ["150000", "None", 30]]
    assert assessed == [[2000, 2000], [150000, None]]
    assert listed == [1, "2"]  # it opened needing two, and the first release did not renew a ticket's terms


def test_past_requests_get_the_facts_that_they_would_have_been_given(cast, later):
    change = limits.Change(currency="GBP", two_signers_from=150, window_days=90, unsigned_below=20)
    limits.publish(change, replacing=1, by=cast.ada)
    add_order("1"), add_order("2"), add_order("3", customer="Tom"), add_order("old", days_ago=100)
    ask("5", "1", reason="Charged twice.")
    decide(ask("50", "1"), args={"amount": "30"})
    decide(ask("25", "2"), decision="reject", comment="No.")
    ask("60", "2"), ask("60", "2"), ask("25", "2"), ask("7", "3"), ask("1", "old")
    later(days=31)
    ask("6", "1")
    names = [name for name in STORED_FACTS if name != "order_age"]
    names += ["run", "route", "version", "rule", "call", "sent_units", "is_unsigned"]
    recorded = list(Assessment.objects.order_by("run").values(*names))
    ages = list(Assessment.objects.order_by("run").values_list("order_age", flat=True))
    Assessment.objects.all().delete()

    import_module("runner.workflows.refund.migrations.0009_assess_past_requests").fill(apps, None)

    assert list(Assessment.objects.order_by("run").values(*names)) == recorded
    for row, age in zip(Assessment.objects.order_by("run"), ages, strict=True):
        assert abs(row.order_age - age) < timedelta(minutes=1)
