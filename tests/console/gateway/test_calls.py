"""Calls through a gateway, with their effects counted at the server."""

import json

import pytest

from runner import Allow, Deny, GraphError, Rule, at_most, messages, runs, switches, tickets
from runner.erasure.erase import erase_run
from runner.graph import tools as loaded
from runner.hosts.mcp import as_effect, host
from runner.hosts.models import GatewayCall
from runner.models import Call, Run, Ticket
from runner.tickets import presentation, rechecks, terms
from tests.console.gateway.conftest import Agent
from tests.support.fake_billing import ORDER, TOKEN
from tests.support.gateways import message
from tests.support.shop import decide, drain, open_ticket

REFUND = {"order": "A-1001", "amount": 64.5}


def run_of(reply):
    return Run.objects.get(pk=reply.run)


def test_the_list_has_every_page_of_the_server_s_tools_and_the_status_tool(agent, billing):
    listed = agent.list()["result"]["tools"]
    assert listed[:-1] == billing.tools
    assert listed[-1]["name"] == "signoff_status"


def test_a_look_up_is_a_run_with_no_ticket_and_is_made_afresh_each_time(agent, billing):
    first, second = (agent.call("find_order", order="A-1001") for _ in range(2))
    assert (json.loads(first.text), first["isError"]) == (ORDER, False)
    assert first.run != second.run
    assert (len(billing.calls), Ticket.objects.count()) == (2, 0)


def test_a_look_up_that_nobody_came_back_for_is_not_given_out_later(agent, later):
    abandoned = agent.once("find_order", order="A-1001")
    drain()
    later(minutes=1)
    assert agent.once("find_order", order="A-1001").run != abandoned.run


@pytest.mark.parametrize(
    ("args", "label"),
    [
        ({"amount": 1420, "currency": "GBP"}, "Pay out: £1,420.00"),
        ({"amount": 0.125, "currency": "GBP"}, "Pay out: 0.125 GBP"),
        ({"amount": 64.5}, "Pay out: 64.5"),
        ({"amount": "all", "tool": "x"}, "Pay out"),
    ],
)
def test_a_ticket_gives_an_amount_as_money_and_never_rounds_it(args, label):
    gateway = host("http://127.0.0.1:1/mcp", name="bank", role="finance")
    assert terms.label(gateway.tools.action("pay_out", args)) == label


def test_an_effect_waits_for_approval_and_is_performed_with_no_client_there(agent, billing):
    waiting = agent.call("refund", **REFUND)
    assert waiting["isError"]
    assert "structuredContent" not in waiting
    for words in ("awaits approval", "carried out without being asked for again", waiting.run):
        assert words in waiting.text
    ticket = open_ticket(run_of(waiting))
    assert (ticket.tool, ticket.args, ticket.role, ticket.is_flagged) == ("refund", REFUND, "finance", False)
    assert billing.calls == []

    assert decide(run_of(waiting)).stop_reason == "success"

    assert billing.calls == [("refund", REFUND)]
    done = agent.status(waiting.run)
    assert (done["isError"], done["structuredContent"]) == (False, {"receipt": "r-1"})


@pytest.mark.parametrize("tools", [{}, {"send_note": as_effect(timeout=5)}])
def test_neither_an_annotation_nor_a_declaration_with_no_rule_spares_a_tool_its_approval(gate, billing, tools):
    assert "awaits approval" in gate(tools=tools).call("send_note", text="Hello").text
    assert billing.calls == []


def test_a_rule_decides_each_call(gate, billing):
    def rule(call, amount, **_):
        return Allow() if amount < 10 else Rule("finance", signers=2) if amount < 100 else Deny("Too much.")

    agent = gate(tools={"refund": as_effect(approval=rule, scope="order")})
    small, middling, large = (agent.call("refund", order="A-1001", amount=amount) for amount in (5, 50, 500))
    assert (small["isError"], open_ticket(run_of(middling)).signers) == (False, 2)
    assert (large["isError"], large.text) == (True, "The rules do not allow this call, so it was not made. Too much.")
    assert billing.made("refund") == [{"order": "A-1001", "amount": 5}]


def test_an_equal_call_joins_until_the_result_is_given_out_and_is_then_a_flagged_repeat(agent, billing, signed_in):
    first = agent.call("refund", order="A-1001", amount=10)
    assert agent.call("refund", amount=10.0, order="A-1001").run == first.run
    decide(run_of(first))
    assert agent.once("refund", order="A-1001", amount=10)["structuredContent"] == {"receipt": "r-1"}

    repeat = open_ticket(run_of(agent.call("refund", order="A-1001", amount=10)))

    assert repeat.is_flagged
    page = signed_in("fiona").get(f"/tickets/{repeat.pk}").text
    assert "<strong>Flagged.</strong> A repeat: the same request was made before, and was carried out." in page
    assert (Ticket.objects.count(), len(billing.calls)) == (2, 1)


def test_a_refusal_has_the_reviewer_s_comment_and_trying_again_is_flagged(agent, billing):
    run = decide(run_of(agent.call("refund", **REFUND)), decision="reject", comment="It was never returned.")
    refusal = agent.once("refund", **REFUND)
    assert (refusal["isError"], run.stop_reason, billing.calls) == (True, "rejected", [])
    assert refusal.text == "A reviewer rejected this call, so it was not made. It was never returned."
    assert "and a reviewer rejected it." in open_ticket(run_of(agent.call("refund", **REFUND))).rule_flag


def test_a_repeat_of_a_withdrawn_call_says_that_nothing_was_done(agent, cast):
    runs.cancel(agent.call("refund", **REFUND).run, by=cast.rosa)
    assert "The call was not made." in agent.once("refund", **REFUND).text
    assert "had not been carried out" in open_ticket(run_of(agent.call("refund", **REFUND))).rule_flag


@pytest.mark.parametrize("is_paid_first", [True, False])
def test_asking_again_for_what_the_agent_s_retry_has_paid_is_flagged(agent, cast, signed_in, is_paid_first):
    rejected = decide(run_of(agent.call("refund", **REFUND)), decision="reject", comment="No.")
    agent.status(rejected.pk)
    if is_paid_first:
        decide(run_of(agent.call("refund", **REFUND)))
    asked_again = runs.ask_again(rejected.pk, by=cast.rosa)
    drain()
    if not is_paid_first:
        assert not open_ticket(asked_again).is_flagged
        decide(run_of(agent.call("refund", **REFUND)))

    page = signed_in("fiona").get(f"/tickets/{open_ticket(asked_again).pk}").text

    assert "was carried out. Approving this does it again." in page


@pytest.mark.parametrize("is_edited_first", [True, False])
def test_a_call_that_equals_another_once_a_reviewer_has_edited_either_is_flagged(gate, is_edited_first):
    agent = gate(role=Rule("finance", editable={"amount": at_most}))
    edited, plain = (run_of(agent.call("refund", order="A-1001", amount=amount)) for amount in (100, 80))
    if is_edited_first:
        decide(edited, args={"amount": "80.00"})
        repeat = presentation.if_edited(open_ticket(plain), {"amount": 80})
        rechecks.apply_rule(repeat, [])
    else:
        decide(plain)
        repeat = presentation.if_edited(open_ticket(edited), {"amount": "80.00"})
    assert "was carried out. Approving this does it again." in repeat.rule_flag


def test_a_call_that_a_person_made_by_correcting_another_is_flagged_when_the_agent_makes_it_too(agent, cast):
    rejected = decide(run_of(agent.call("refund", order="A-1001", amount=100)), decision="reject", comment="It is 80.")
    corrected = runs.ask_again(rejected.pk, by=cast.rosa, input={"arguments": {"order": "A-1001", "amount": 80}})
    drain()
    decide(corrected)
    assert "was carried out" in open_ticket(run_of(agent.call("refund", order="A-1001", amount=80))).rule_flag


def test_a_retry_and_a_call_that_a_person_asked_for_again_each_warn_of_the_other(agent, cast, signed_in):
    rejected = decide(run_of(agent.call("refund", **REFUND)), decision="reject", comment="No.")
    agent.status(rejected.pk)
    asked_again = runs.ask_again(rejected.pk, by=cast.rosa)
    retry = run_of(agent.call("refund", **REFUND))
    for run in (retry, asked_again):  # no worker sends the first before the second is signed
        ticket = open_ticket(run)
        assert (
            "is still under way. Approving both does it twice." in signed_in("fiona").get(f"/tickets/{ticket.pk}").text
        )
        tickets.decide(ticket.pk, by="fiona", decision="approve", resume_token=ticket.resume_token)


def test_a_call_follows_its_run_when_a_person_asks_for_it_again(agent, cast, billing):
    rejected = decide(run_of(agent.call("refund", **REFUND)), decision="reject", comment="No.")
    second = runs.ask_again(rejected.pk, by=cast.rosa)
    assert agent.call("refund", **REFUND).run == str(second.pk)
    decide(second)
    assert not agent.once("refund", **REFUND)["isError"]
    assert "was carried out" in open_ticket(run_of(agent.call("refund", **REFUND))).rule_flag


def test_nobody_joins_or_reads_another_member_s_call(agent, agent_of, cast):
    cast.frank.roles.add(*cast.rosa.roles.all())
    own = agent.call("refund", **REFUND)
    for other in map(agent_of, ("frank", "stranger")):
        assert other.call("refund", **REFUND).run != own.run
        assert {other.status(run).text for run in (own.run, "nonsense")} == {"There is no such run."}
    assert not Ticket.objects.filter(is_flagged=True).exists()


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("refund", {"order": "A-1001", "amount": "lots"}, "amount: 'lots' is not of type 'number'"),
        ("refund", {"order": "A-1001"}, "'amount' is a required property"),
        ("refund", REFUND | {"to": "me"}, "'to' was unexpected"),
        ("refund", REFUND | {"amount": float("nan")}, "arguments"),
        ("find_order", {"order": 7}, "order: 7 is not of type 'string'"),
        ("refnud", REFUND, "The server has no tool `refnud`. Did you mean `refund`?"),
        ("a\0b", {}, "tool"),
        ("refund", REFUND | {"amount": json.loads("[" * 150 + "]" * 150)}, "amount"),
    ],
)
def test_a_call_that_does_not_fit_opens_no_ticket(agent, billing, tool, arguments, words):
    reply = agent.call(tool, **arguments)
    assert reply["isError"]
    assert words in reply.text
    assert (Ticket.objects.count(), billing.calls) == (0, [])


def test_a_tool_with_a_slash_in_its_name_can_be_switched_off(agent, billing, signed_in):
    billing.tools.append({"name": "notes/add", "inputSchema": {"type": "object"}})
    run, otto = run_of(agent.call("notes/add")), signed_in("otto")
    assert "/switches/tool:notes/add" in otto.get("/switches").text
    otto.post("/switches/tool:notes/add", {"reason": "Wait."})
    assert (decide(run).stop_reason, billing.calls) == ("switched_off", [])


def test_arguments_of_any_name_and_text_reach_the_server_exactly(agent, billing):
    billing.tools.append({"name": "notes/add.v2:x", "inputSchema": {"type": "object"}})
    arguments = {"call": "a\0b ☃", "self": None, "from-date": [1, {"x": 2.5}], "id": 12345678901234567890}
    decide(run_of(agent.call("notes/add.v2:x", **arguments)))
    assert billing.calls == [("notes/add.v2:x", arguments)]


@pytest.mark.parametrize("typed", [40, "40.00"])
def test_an_edit_is_sent_in_the_type_that_was_asked_for_and_the_agent_is_told(gate, billing, typed):
    agent = gate(role=Rule("finance", editable={"amount": at_most, "absent": at_most}))
    run = run_of(agent.call("refund", **REFUND))
    assert open_ticket(run).editable == ["amount"]
    decide(run, args={"amount": typed})
    assert json.dumps(billing.made("refund")) == '[{"order": "A-1001", "amount": 40}]'
    assert "A reviewer changed these arguments" in agent.status(run.pk).text


def test_a_process_that_never_made_the_call_shows_its_ticket_unmasked(gate, signed_in, monkeypatch):
    ticket = open_ticket(run_of(gate().call("send_note", text="Sorry for the wait")))
    monkeypatch.setattr(loaded, "_by_source", {})
    gate()
    assert "Sorry for the wait" in signed_in("fiona").get(f"/tickets/{ticket.pk}").text


def test_the_server_s_own_error_is_passed_on_and_shown_to_the_signer(agent, billing):
    billing.faults = [{"result": {"content": [{"type": "text", "text": f"{TOKEN} has no funds"}], "isError": True}}]
    ticket = open_ticket(run := run_of(agent.call("refund", **REFUND)))
    assert decide(run).stop_reason == "tool_error"
    reply, progress = agent.status(run.pk), presentation.progress(Ticket.objects.get(pk=ticket.pk))
    assert (reply["isError"], progress.status, progress.detail) == (True, "failed", reply.text)
    assert reply.text.endswith(" has no funds")
    assert TOKEN not in reply.text


def test_the_journal_s_sources_stay_as_they_are(agent):
    agent.call("find_order", order="A-1001"), agent.call("refund", **REFUND)
    assert set(Call.objects.values_list("source", flat=True)) == {
        "runner.hosts.mcp:billing.v1.tool:find_order",
        "runner.hosts.mcp:billing.v1.check:signoff_check",
        "runner.hosts.mcp:billing.v1.tool:refund",
    }


def test_a_reviewer_s_question_reaches_the_agent(agent, cast):
    run = run_of(agent.call("refund", **REFUND))
    messages.send(run.pk, "Was it returned?", by=cast.fiona)
    assert "Was it returned?" in agent.status(run.pk).text
    messages.send(run.pk, "Yes.", by=cast.rosa)
    assert "Was it returned?" not in agent.status(run.pk).text


def test_a_switch_holds_an_approved_call(agent, billing, cast):
    run = run_of(agent.call("refund", **REFUND))
    switches.turn_off("shop", "graph:billing", by=cast.otto, reason="Audit")
    decide(run)
    assert "switched off" in agent.call("refund", **REFUND).text
    assert billing.calls == []


def test_a_withdrawn_call_says_so_and_an_erased_one_leaves_nothing(agent, cast):
    run = run_of(agent.call("refund", **REFUND))
    runs.cancel(run.pk, by=cast.rosa)
    assert agent.once("refund", **REFUND).text.endswith("was cancelled. The call was not made.")
    erase_run(run.pk, tenant="shop", by=cast.ada)
    assert "erased" in agent.status(run.pk).text
    assert not GatewayCall.objects.exists()


def test_only_a_requester_s_token_is_let_in(gate, agent_of, signed_in, billing):
    agent, body = gate(tenants=["shop"]), message("find_order", {"order": "A-1001"})
    refused = [
        Agent().send(body),
        signed_in("rosa").post("/mcp/billing", body, content_type="application/json"),
        agent_of("fiona").send(body),
        agent.send(body, headers={"Origin": "https://elsewhere.example"}),
        agent_of("stranger").send(body),
        agent.send(body, "/mcp/tutorial"),
        agent.get("/mcp/billing"),
        agent.send(message("find_order", {"order": "x" * 1_000_000})),
        agent.send("{not json"),
    ]
    assert [response.status_code for response in refused] == [401, 401, 403, 403, 404, 404, 405, 413, 400]
    assert all("error" in response.json() for response in refused)
    assert not Run.objects.exists()

    run = runs.start("billing", {"tool": "find_order", "arguments": {"order": "A-1001"}}, tenant="other")
    drain()
    assert (Run.objects.get(pk=run.pk).stop_reason, billing.calls) == ("denied", [])


@pytest.mark.parametrize(
    ("server", "options", "words"),
    [
        ("ftp://127.0.0.1/mcp", {}, "address"),
        ([], {}, "command"),
        ("http://127.0.0.1/mcp", {"env": {"A": "b"}}, "`env` with a command"),
        (["server"], {"env": {"A": None}}, "variable missing"),
        (["server"], {"wait": 600}, "`wait`"),
        (["server"], {"tools": {"find": "observation"}}, "as_observation"),
    ],
)
def test_a_gateway_that_is_declared_wrongly_says_how(server, options, words):
    with pytest.raises(GraphError, match=words):
        host(server, name="billing", role="finance", **options)
