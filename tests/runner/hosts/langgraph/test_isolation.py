"""What a hosted graph must not share: with other tenants, with LangSmith, or with a node's own transaction."""

import pytest
from django.db import transaction
from langgraph.cache.memory import InMemoryCache
from langgraph.types import CachePolicy
from langsmith import tracing_context
from langsmith.utils import tracing_is_enabled

import runner
from runner.hosts.langgraph import host
from runner.testing import Harness
from tests.runner.hosts.langgraph.kit import around, chain, do, email, started


@pytest.mark.parametrize("nested", [False, True])
def test_a_node_cache_gives_no_tenant_another_s_result(db, nested):
    cached = around(lambda state: {"log": [runner.current().tenant]}, cache_policy=CachePolicy())
    compiled = cached.compile(cache=InMemoryCache())
    graph = host(around(compiled).compile() if nested else compiled, name="agent", role="finance")
    for harness in (Harness(graph), Harness(graph)):
        run = harness.start({"topic": "tea"})
        harness.drain()
        assert run.state.log == [harness.tenant]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_langsmith_tracing_is_off(db, asynchronous):
    with tracing_context(enabled="local"):  # which sends nothing anywhere, should this fail
        _, run = started(around(lambda state: {"log": [tracing_is_enabled()]}), asynchronous=asynchronous)
    assert run.state.log == [False]


def test_the_journal_is_refused_inside_a_node_s_own_transaction(transactional_db):
    def careless(state):
        with transaction.atomic():
            do(email("hello"))

    harness, run = started(chain(careless))
    assert "outside `atomic()`" in run.error
    assert harness.calls(email) == []
