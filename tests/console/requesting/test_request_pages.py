"""My requests and a request's page: their words, who may open them, replying and withdrawing."""

import re
from decimal import Decimal
from io import BytesIO
from typing import Annotated

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags
from PIL import Image
from pydantic import BaseModel

from console.attachments import files
from runner import Call, Rule, Sensitive, effect, erasure, messages, people, runs
from runner.models import Member, Message, Run
from runner.workflows.approval.graph import graph as approval
from tests.support.graphs import Scratch, doing, line, send_money
from tests.support.shop import add_order, ask, decide, drain, fresh, open_ticket, paid

POLL = {"HX-Request": "true"}


def photo():
    Image.new("RGB", (8, 8)).save(content := BytesIO(), "PNG")
    return SimpleUploadedFile("crack.png", content.getvalue())


def start(graph, **input):
    run = runs.start(graph, input, tenant="shop", by="rosa")
    drain()
    return fresh(run)


@pytest.fixture
def rosa(signed_in):
    return signed_in("rosa")


def says(client, run, *phrases):
    """On both pages, neither of which shows an id or a programmer's word."""
    for path in ("/requests", f"/requests/{run.pk}"):
        text = strip_tags(client.get(path).text)
        assert [phrase for phrase in phrases if phrase not in text] == []
        assert not re.search(r"(?i)graph|[0-9a-f]{8}-[0-9a-f]{4}|\{", text)


def test_a_refund_s_life_in_plain_words(rosa):
    assert rosa.get("/").url == "/requests"
    run = ask("60")
    says(rosa, run, "Waiting for finance")
    messages.send(run.pk, "Is there a photo?", by="fiona")
    says(rosa, run, "fiona asks: Is there a photo?")
    assert '"standing">Needs your answer' in rosa.get(f"/requests/{run.pk}").text
    decide(run, args={"amount": "35"}, comment="Only the lid.")
    says(rosa, run, "Paid £35.00 of £60.00", "fiona lowered it. Only the lid.")
    says(rosa, decide(ask("5"), decision="reject", comment="Too late."), "Rejected", "fiona: Too late.")
    says(rosa, ask("5", "77"), "Unknown order", "There was no order 77 when this was asked for.")
    cancelled = runs.cancel(ask("5").pk, by="otto", reason="A test order.")
    says(rosa, cancelled, "Cancelled", "otto: A test order.")


def test_any_other_graph_s_life_in_plain_words(rosa):
    graph = line(doing(lambda: send_money(amount=Decimal(60))))
    says(rosa, run := start(graph), "Waiting for finance")
    says(rosa, decide(run, args={"amount": "35"}), "Done", "Approved by fiona, after a change to:")
    says(rosa, decide(start(graph), decision="reject", comment="Not ours."), "Rejected", "fiona: Not ours.")
    says(rosa, start(line(lambda state, ctx: 1 / 0, name="broken")), "Held up", "operator")


def test_the_last_of_two_signers_is_not_said_to_have_approved_alone(rosa):
    @effect(approval=Rule("finance", signers=2))
    def wire(call: Call) -> str:
        return "sent"

    run = decide(start(line(doing(wire))))
    says(rosa, decide(run, by="frank"), "Done", "Approved by 2 people, the last of them frank.")


def test_the_list_is_one_s_own_and_can_be_narrowed(rosa, signed_in, cast):
    people.add_member("shop", cast.frank.user, ["requester"])
    asked, _, _, _ = ask("11"), ask("12"), ask("13", "77"), ask("14", by="frank")
    messages.send(asked.pk, "Why?", by="fiona")
    for query, amounts in {"": "13 12 11", "view=answer": "11", "view=open": "12 11", "q=77": "13"}.items():
        assert re.findall(r"£(\d+)", rosa.get(f"/requests?{query}").text) == amounts.split()
    assert "£" not in signed_in("stranger").get("/requests").text


def test_the_list_costs_the_same_however_long(rosa):
    def queries():
        decide(ask("1"), decision="reject", comment="No.")
        messages.send(ask("1").pk, "Why?", by="fiona")
        with CaptureQueriesContext(connection) as made:
            rosa.get("/requests")
        return len(made)

    assert queries() == queries() == queries()


def test_who_may_open_a_request_and_act_on_it(signed_in, cast):
    path = f"/requests/{ask().pk}"
    cast.frank.roles.clear()
    cast.leo.roles.clear()
    Member.objects.filter(pk=cast.leo.pk).update(grants=["audit"])
    readers = {"rosa": 200, "fiona": 200, "otto": 200, "ada": 200, "leo": 200, "frank": 404, "stranger": 404}
    assert {name: signed_in(name).get(path).status_code for name in readers} == readers
    for name, status in {"leo": 403, "frank": 404, "stranger": 404}.items():
        for verb in ("", "/withdraw", "/again"):
            assert signed_in(name).post(path + verb, {"text": "Hello", "after": 0}).status_code == status
    assert signed_in("fiona").post(f"{path}/withdraw").status_code == 403
    assert ('id="reply"' in signed_in("leo").get(path).text, Message.objects.count()) == (False, 0)


def test_a_reply_that_is_sent_twice_answers_once_with_its_file(rosa):
    run = ask()
    question = messages.send(run.pk, "Is there a photo?", by="fiona")
    for _ in range(2):
        rosa.post(f"/requests/{run.pk}", {"text": "<b>Here</b>", "attachments": photo(), "after": question.pk})
    assert (Message.objects.count(), len(files.of(run)), open_ticket(run).enquiry) == (2, 1, "answered")
    page = rosa.get(f"/requests/{run.pk}").text
    assert ("&lt;b&gt;Here" in page, "crack.png" in page, "Waiting for finance" in page) == (True, True, True)


def test_a_reply_with_a_bad_file_is_not_sent_and_keeps_its_text(rosa):
    form = {"text": "My words", "attachments": SimpleUploadedFile("a.png", b"no picture"), "after": 0}
    response = rosa.post(f"/requests/{ask().pk}", form)
    assert (response.status_code, "My words" in response.text, Message.objects.count()) == (422, True, 0)


def test_a_poll_is_answered_only_when_something_has_changed(rosa):
    run = ask()
    for path in ("/requests", f"/requests/{run.pk}"):
        poll = re.search(r'hx-get="(.*?)"', rosa.get(path).text)[1]
        assert rosa.get(poll, headers=POLL).status_code == 204
        messages.send(run.pk, f"About {path}", by="fiona")
        assert f"About {path}" in rosa.get(poll, headers=POLL).text


def test_withdrawing_twice_says_withdrawn(rosa):
    run = ask()
    assert (rosa.get(f"/requests/{run.pk}/withdraw").status_code, fresh(run).status) == (200, "waiting")
    for _ in range(2):
        page = rosa.post(f"/requests/{run.pk}/withdraw", {"reason": "They found it."}, follow=True).text
        assert ("Withdrawn" in page, "rosa: They found it." in page, "too late" in page) == (True, True, False)


def test_it_is_too_late_to_withdraw_what_has_been_sent_even_for_an_operator(rosa, cast):
    people.add_member("shop", cast.rosa.user, ["operator"])
    run = decide(
        start(line(doing(lambda: send_money(amount=Decimal(60))), lambda state, ctx: ctx.wait("more", Scratch)))
    )
    assert "too late" in rosa.post(f"/requests/{run.pk}/withdraw", follow=True).text
    assert fresh(run).status == "waiting"


def test_an_erased_request_opens_with_nothing_of_the_customer_s(rosa):
    run = decide(ask(reason="A canary"), decision="reject", comment="A canary")
    erasure.erase_run(run.pk, tenant="shop", by="a test")
    says(rosa, run, "Erased request", "Rejected")
    assert ("canary" in rosa.get(f"/requests/{run.pk}/again", follow=True).text, paid()) == (False, [])


@pytest.mark.parametrize("odd", ["a\0b", "9" * 5000, "%_\\"], ids=["nul", "long", "wildcards"])
def test_odd_text_breaks_no_page(rosa, odd):
    waiting, ended = ask(reason="a\0b"), ask("5", "77", reason="a\0b")
    assert rosa.get(f"/requests/{ended.pk}/again").status_code == 200
    for path, name in [("/ask", "order"), ("/requests", "q"), ("/requests", "view"), ("/requests", "cursor")]:
        assert rosa.get(path, {name: odd}).status_code in (200, 400, 422)
    form = dict.fromkeys(["order", "amount", "reason", "key", "lines", "text", "after", "field-order"], odd)
    for path in ("/ask", f"/requests/{waiting.pk}", f"/requests/{waiting.pk}/withdraw", f"/requests/{ended.pk}/again"):
        assert rosa.post(path, form, follow=True).status_code in (200, 400, 422)


def test_two_requests_that_together_exceed_the_order_say_so(signed_in):
    add_order("55", "100.00")
    first, second = ask("70", "55"), ask("60", "55")
    assert "They cannot all be paid in full." in signed_in("fiona").get(f"/tickets/{open_ticket(first).pk}").text
    decide(first)
    says(signed_in("rosa"), second, "It cannot be approved as it stands.", "more than the £30.00 that remains")


def test_a_refund_is_listed_and_found_by_its_customer_until_it_is_erased(rosa, cast):
    add_order("2002", "60.00", customer="Zoë Brennan")
    people.add_member("shop", cast.otto.user, ["requester"])
    hers, _, _ = decide(ask("5", "2002")), ask("6"), ask("7", "2002", by="otto")

    def found(text):
        return [run for run, *_ in rosa.get("/requests", {"q": text}).context["rows"]]

    assert "Zoë Brennan" in rosa.get("/requests").text
    assert (found("brennan zoe"), found("nobody"), found("?")) == ([hers], [], [])
    erasure.erase_run(hers.pk, tenant="shop", by="a test")
    assert ("Brennan" in rosa.get("/requests").text, found("brennan")) == (False, [])


def test_a_refund_that_waits_for_nobody_is_under_way(rosa):
    run = runs.start("refund", {"order": "1001", "amount": "5", "currency": "GBP"}, tenant="shop", by="rosa")
    says(rosa, run, "Under way")
    assert "Waiting" not in rosa.get(f"/requests/{run.pk}").text


def test_what_an_outside_agent_asked_is_in_words(signed_in):
    args = {"order": "A-17", "amount": "1420", "currency": "GBP"}
    run = start("approval", action="refundOrder", args=args, role="finance_lead", signers=2)
    shown = " ".join(strip_tags(signed_in("rosa").get(f"/requests/{run.pk}").text.replace("<", " <")).split())
    assert "Action Refund order Details" in shown
    assert "Amount £1,420.00" in shown
    assert "Needs 2 signatures from finance lead Time to decide 2 d" in shown


@pytest.mark.parametrize("secret", ["2800", "Sign"])  # in the seconds to decide, and in a field's name
def test_an_approval_that_its_parent_s_secret_masks_can_still_be_read(signed_in, secret):
    class Secretive(BaseModel):
        pin: Annotated[str, Sensitive]

    def node(state, ctx):
        ctx.call(approval, {"action": "pay", "role": "finance"})

    parent = start(line(node, state=Secretive), pin=secret)
    page = signed_in("rosa").get(f"/requests/{Run.objects.get(parent=parent.pk).pk}")
    asked = page.text.partition("What was asked")[2].partition("</dl>")[0]
    assert (page.status_code, ">finance<" in asked, secret in asked) == (200, True, False)
