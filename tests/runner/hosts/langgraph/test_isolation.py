"""What a hosted graph must not share: with other tenants, with LangSmith, or with a node's own transaction."""

import pytest
from django.db import transaction
from langgraph.cache.memory import InMemoryCache
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore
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


def remember(state):
    store, tenant = get_store(), runner.current().tenant
    seen = [store.list_namespaces(suffix=("new",)), store.search(()), store.get(("notes", "new"), "last")]
    store.put(("notes", "new"), "last", {"by": tenant})
    (found,) = store.search(("notes",))
    listed = store.list_namespaces(prefix=("notes",), max_depth=1)
    return {"log": [any(seen), found.namespace, store.get(("notes", "new"), "last").value["by"], listed]}


async def remember_awaiting(state):
    store, tenant = get_store(), runner.current().tenant
    seen = await store.asearch(())
    await store.aput(("notes", "new"), "last", {"by": tenant})
    found = await store.aget(("notes", "new"), "last")
    return {"log": [any(seen), found.namespace, found.value["by"], await store.alist_namespaces(max_depth=1)]}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("node", [remember, remember_awaiting])
def test_each_tenant_has_its_own_part_of_a_store(db, node, nested):
    store = InMemoryStore()
    compiled = around(chain(node).compile(store=store) if nested else node).compile(store=store)
    graph = host(compiled, name="agent", role="finance")
    first, second = Harness(graph), Harness(graph)
    for harness, remembers in ((first, False), (second, False), (first, True)):
        run = harness.start({"topic": "tea"})
        harness.drain()
        assert run.state.log == [remembers, ["notes", "new"], harness.tenant, [["notes"]]]
    assert store.get(("tenants", second.tenant, "notes", "new"), "last").value == {"by": second.tenant}
