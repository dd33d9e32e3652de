import pytest

from runner import runs
from runner.errors import Conflict, Forbidden, Invalid
from runner.models import Run
from runner.runs import batches
from tests.support.shop import add_order, drain, fresh, open_ticket

REQUEST = {"order": "1001", "amount": "5", "currency": "GBP"}


def start_many(*inputs, by="rosa", **options):
    return batches.start_many("refund", inputs, tenant="shop", by=by, **options)


def test_a_run_from_a_batch_is_like_any_other(cast):
    add_order()
    alone = runs.start("refund", REQUEST, tenant="shop", by="rosa", key="a")
    (batched,) = start_many(("b", REQUEST))
    drain()
    assert runs.state(batched, 0) == runs.state(alone, 0)
    assert list(map(str, batched.trace.order_by("id"))) == list(map(str, alone.trace.order_by("id")))
    assert open_ticket(fresh(batched)).digest == open_ticket(alone).digest


def test_each_input_gets_what_start_would_give(cast):
    inputs = [("a", REQUEST), ("a", REQUEST), ("a", REQUEST | {"amount": "6"}), ("b", {}), ("", REQUEST)]
    first, again, *refusals = start_many(*inputs)
    assert (first.is_repeat, again.is_repeat, again.pk) == (False, True, first.pk)
    assert [type(refusal) for refusal in refusals] == [Conflict, Invalid, Invalid]
    assert Run.objects.count() == 1
    with pytest.raises(Forbidden):
        start_many(("c", REQUEST), by="fiona")


def test_a_key_that_is_taken_just_before_the_insert(cast, monkeypatch):
    def overtaken(plan, insert=batches._insert):
        runs.start("refund", REQUEST, tenant="shop", by="rosa", key="a")
        insert(plan)

    monkeypatch.setattr(batches, "_insert", overtaken)
    assert [run.is_repeat for run in start_many(("a", REQUEST), ("b", REQUEST))] == [True, False]
    assert Run.objects.count() == 2


def test_a_batch_costs_a_few_statements(cast, django_assert_max_num_queries):
    with django_assert_max_num_queries(20):
        start_many(*((str(number), REQUEST) for number in range(100)))


def test_a_key_of_another_tenant_or_graph_is_not_a_repeat(cast):
    runs.start("refund", REQUEST, tenant="other", key="a")
    runs.start("tutorial", {"user_request": "A refund, please."}, tenant="shop", key="a")
    (run,) = start_many(("a", REQUEST))
    assert (run.is_repeat, Run.objects.filter(key="a").count()) == (False, 3)
