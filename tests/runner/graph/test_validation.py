from datetime import timedelta
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr

from runner import END, START, Call, Graph, GraphError, Rule, effect, observation, registry
from tests.support.graphs import Scratch, line


def nothing(state, ctx):
    return {}


def graph_with(*edges):
    graph = Graph("g", Scratch)
    graph.add_node("a", nothing)
    graph.add_node("b", nothing)
    for edge in edges:
        graph.add_edge(*edge)
    return graph


@pytest.mark.parametrize(
    ("edges", "problem"),
    [
        ([("a", "b"), ("b", END)], "no edge from START"),
        ([(START, "a"), ("a", "c"), ("b", END)], "leads to unknown node `c`"),
        ([(START, "a"), ("a", "b"), ("b", END), ("c", END)], "leaves unknown node `c`"),
        ([(START, "a"), ("a", END), ("b", END)], "node `b` is unreachable"),
        ([(START, "a"), ("a", "b")], "node `b` is a dead end"),
        ([(START, "a"), ("a", "b"), ("b", "a")], "node `a` is in a loop with no way to END"),
    ],
)
def test_a_broken_route_is_named(edges, problem):
    with pytest.raises(GraphError, match=problem):
        graph_with(*edges).validate()


def test_a_conditional_edge_to_an_unknown_node_is_named():
    graph = graph_with((START, "a"), ("b", END))
    graph.add_conditional_edges("a", bool, {True: "b", False: "pya"})
    with pytest.raises(GraphError, match="unknown node `pya`"):
        graph.validate()


def test_a_state_that_could_not_be_started_or_stored_is_named():
    class Input(BaseModel):
        stray: int

    class State(BaseModel):
        needed: int
        password: SecretStr | None = None

    with pytest.raises(GraphError, match=r"`stray` is not a field.*`needed` needs a default.*`password` is secret"):
        line(nothing, state=State, input=Input).validate()


async def asynchronous(state, ctx): ...


def ships(call: Call, order: str) -> None: ...


def forgets_call(order: str) -> None: ...


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        (lambda: graph_with().add_node("a", nothing), "already has a node `a`"),
        (lambda: graph_with().add_node("c", lambda state: {}), "must take two arguments"),
        (lambda: graph_with().add_node(asynchronous), "is `async def`"),
        (lambda: graph_with().add_node("a.b", nothing), "cannot be called 'a.b'"),
        (lambda: Graph("g", dict), "must be Pydantic models"),
        (lambda: Rule("admin"), "needs a reviewer role"),
        (lambda: Rule("finance", signers=0), "at least one signer"),
        (lambda: Rule("finance", expires_in=timedelta()), "positive timedelta"),
        (lambda: effect(lambda: None), "must take `call: Call`"),
        (lambda: effect(lambda call, **args: None), "must name each argument"),
        (lambda: effect(scope="order")(lambda call, amount: None), "no argument `order`"),
        (lambda: effect(timeout=0)(lambda call: None), "`timeout` must be a positive"),
        (lambda: observation(approval=Rule("finance")), "no option `approval`"),
        (lambda: effect(aproval=Rule("finance")), "no option `aproval`"),
        (lambda: effect(forgets_call), "must take `call: Call` as its first argument, before `order`"),
        (lambda: Rule("Finance"), "'Finance' is not one. A role's name has up to 50 lower-case"),
        (lambda: Rule("finance", signers="2"), "at least one signer"),
        (lambda: Rule("finance", editable=["amount"]), "`editable` maps each argument to a function"),
        (lambda: Rule("finance", editable={"amount": True}), "`editable` maps each argument to a function"),
        (lambda: effect(approval=lambda order: None)(ships), r"rule of `ships` must .* `\(call, order\)`"),
        (lambda: effect(ships).reconcile(lambda call: None), r"`reconcile` of `ships` must .* `\(call, order\)`"),
        (lambda: effect(ships).describe(lambda call, order: ""), r"`describe` of `ships` must .* `\(order\)`"),
        (lambda: effect(ships).present(lambda order: {}), r"`present` of `ships` must .* `\(call, order\)`"),
        (lambda: effect(ships).report(lambda result: None), r"`report` of `ships` must .* `\(call, result\)`"),
        (lambda: effect(scope=lambda ordr: ordr)(ships), "no argument `ordr`"),
        (lambda: graph_with((START, nothing)), "An edge joins nodes by name, and `nothing` is not a name"),
        (lambda: graph_with((["a", "b"], END)), "add an edge for each"),
        (lambda: graph_with().add_conditional_edges("a", bool, [nothing]), "joins nodes by name"),
        (lambda: graph_with().add_conditional_edges("a", nothing, ["b"]), r"condition after `a` must .* `\(state\)`"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(mistake, problem):
    with pytest.raises(GraphError, match=problem):
        mistake()


def test_calling_a_tool_only_builds_a_checked_action():
    @effect
    def explode(call: Call, count: int):
        raise AssertionError

    assert repr(explode) == "<effect explode>"
    assert explode(count="3").args == {"count": 3}
    with pytest.raises(ValueError, match="count: Input should be a valid integer"):
        explode(count="many")
    with pytest.raises(ValueError, match="missing a required argument: 'count'"):
        explode()


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        ("no_colon", "module:attribute"),
        ("payouts.py:graph", "module:attribute, such as payouts:graph"),
        ("no_such_module:graph", "No module named 'no_such_module'"),
        ("tests.support.graphs:nothing_here", "has no attribute 'nothing_here'"),
        ("tests.support.graphs:line", "a function, not a Graph"),
    ],
)
def test_a_graph_that_does_not_load_is_named(settings, reference, problem):
    settings.SIGNOFF_GRAPHS = [reference]
    with pytest.raises(GraphError, match=problem):
        registry.loaded()


def test_a_tool_could_never_be_given_other_arguments_than_were_shown():
    def with_secret(call: Call, account: SecretStr) -> None: ...

    @effect
    def scaled(call: Call, pence: Annotated[int, AfterValidator(lambda pounds: pounds * 100)]) -> None: ...

    with pytest.raises(GraphError, match="has a secret as `account`"):
        effect(with_secret)
    with pytest.raises(GraphError, match="changes each time it is validated"):
        scaled(10)
