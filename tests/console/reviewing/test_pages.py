import re
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone
from django.utils.html import strip_tags
from pydantic import AwareDatetime, BaseModel, NaiveDatetime

from console.reviewing import inbox
from runner import Call, Rule, effect, messages, runs, tickets
from runner.models import Run
from tests.support.graphs import doing, line
from tests.support.providers import Bank
from tests.support.shop import add_order, ask, decide, drain, fresh, open_ticket


def started(node):
    run = runs.start(line(node), {}, tenant="shop")
    drain()
    return run


def test_confirming_in_bulk_shows_every_argument_that_the_signature_covers(signed_in):
    @effect(approval=Rule("finance"))
    def wire(call: Call, iban: str, amount: Decimal, currency: str) -> None: ...

    action = {"iban": "XX99", "amount": 5, "currency": "GBP"}
    ticket = open_ticket(
        started(lambda s, ctx: ctx.approve(wire(**action), summary="To her card", facts={"customer": "Maya"}))
    )
    row = f"{ticket.pk}:{ticket.resume_token}"
    page = signed_in("fiona").post("/inbox/confirm", {"decision": "approve", "row": row}).text
    assert "Wire: 5 GBP" in page
    assert "XX99" in page


def test_pages_hold_every_ticket_once(signed_in, monkeypatch):
    monkeypatch.setattr(inbox, "PAGE_SIZE", 2)
    expected, fiona = [open_ticket(ask("1")) for _ in range(5)], signed_in("fiona")
    pages = [fiona.get("/inbox", {"page": number}).context["rows"] for number in (1, 2, 3)]
    assert [row.ticket for page in pages for row in page] == expected


@pytest.mark.parametrize("query", ["up_to=1e9999999", "up_to=NaN", "q=%00", "page=0", "sort=x&view=y&after=z"])
def test_an_odd_address_still_opens_the_inbox(signed_in, query):
    assert signed_in("fiona").get(f"/inbox?{query}").status_code == 200


def test_a_refused_form_gives_back_what_was_typed(signed_in):
    ticket = tickets.claim(open_ticket(ask()).pk, by="frank")
    form = {"decision": "reject", "resume_token": ticket.resume_token, "comment": "A long thought"}
    assert "You wrote: A long thought" in signed_in("fiona").post(f"/tickets/{ticket.pk}/decision", form).text


def test_a_blank_lower_amount_does_not_mean_all_of_it(signed_in):
    ticket = open_ticket(ask())
    form = {"decision": "edit", "resume_token": ticket.resume_token, "field-amount": " "}
    assert signed_in("fiona").post(f"/tickets/{ticket.pk}/decision", form).status_code == 422
    assert fresh(ticket).is_open


@pytest.mark.parametrize(("model", "typed", "answer"), [(list[int], "1\r\n2", [1, 2]), (float, "nan", None)])
def test_an_answer_is_read_by_its_type(signed_in, model, typed, answer):
    ticket = open_ticket(started(lambda state, ctx: {"value": ctx.ask("Which?", model, role="finance")}))
    form = {"decision": "answer", "resume_token": ticket.resume_token, "field-_answer": typed}
    status = signed_in("fiona").post(f"/tickets/{ticket.pk}/decision", form).status_code
    assert (status, fresh(ticket).answer) == (302 if answer else 422, answer)


def test_a_time_gets_the_reader_s_offset_unless_its_model_refuses_one(signed_in):
    class Visit(BaseModel):  # not importable, so the web process has only its schema
        local: NaiveDatetime
        exact: AwareDatetime

    run = started(lambda state, ctx: {"value": ctx.ask("When?", Visit, role="finance").model_dump(mode="json")})
    ticket, fiona = open_ticket(run), signed_in("fiona")
    fiona.cookies["zone"] = "Asia/Tokyo"
    assert fiona.get(f"/tickets/{ticket.pk}").text.count('type="datetime-local"') == 2
    typed = {"field-local": "2030-03-02T09:30", "field-exact": "2030-03-02T09:30"}
    fiona.post(f"/tickets/{ticket.pk}/decision", {"decision": "answer", "resume_token": ticket.resume_token} | typed)
    drain()
    assert fresh(ticket).answer == {"local": "2030-03-02T09:30", "exact": "2030-03-02T09:30:00+09:00"}
    assert fresh(run).status == "done"


class Address(BaseModel):
    city: str
    floor: int


class Delivery(BaseModel):
    to: Address
    otherwise: Address | None = None


def test_an_inner_model_is_asked_for_field_by_field(signed_in):
    ticket = open_ticket(started(lambda state, ctx: {"value": ctx.ask("Where?", Delivery, role="finance").to.city}))
    fiona, path = signed_in("fiona"), f"/tickets/{ticket.pk}/decision"
    form = {"decision": "answer", "resume_token": ticket.resume_token, "field-to.city": "Leeds"}
    refused = fiona.post(path, form)
    assert {field.label: field.error for field in refused.context["fields"] if field.error} == {
        "To: floor": "Fill this in."
    }
    assert "JSON" not in refused.text
    fiona.post(path, form | {"field-to.floor": "2"})
    assert fresh(ticket).answer == {"to": {"city": "Leeds", "floor": 2}}


class Round(BaseModel):
    stops: list[Address]
    spares: list[Address] | None = None


@pytest.mark.parametrize(("model", "at", "label"), [(Round, "stops.", "Stops"), (list[Address], "", "Item")])
def test_a_list_of_models_is_asked_for_row_by_row(signed_in, model, at, label):
    ticket = open_ticket(started(lambda state, ctx: ctx.ask("Where?", model, role="finance") and None))
    fiona, path = signed_in("fiona"), f"/tickets/{ticket.pk}/decision"
    form = {"decision": "answer", "resume_token": ticket.resume_token}
    form |= {f"field-{at}0.city": "Leeds", f"field-{at}0.floor": "2"}
    refused = fiona.post(path, form | {f"field-{at}2.city": "York", f"field-{at}2.floor": "top"})
    assert [(field.label, field.value) for field in refused.context["fields"] if field.error] == [
        (f"{label} 2: floor", "top")
    ]
    assert ("JSON" in refused.text, refused.text.count('class="extra-row" open')) == (False, 1)
    fiona.post(path, form | {f"field-{at}1.city": "York", f"field-{at}1.floor": "3"})
    stops = [{"city": "Leeds", "floor": 2}, {"city": "York", "floor": 3}]
    assert fresh(ticket).answer == ({"stops": stops} if at else stops)


def test_a_list_that_is_left_blank_is_empty_or_keeps_its_default(signed_in):
    ticket = open_ticket(started(lambda state, ctx: ctx.ask("Where?", Round, role="finance") and None))
    form = {"decision": "answer", "resume_token": ticket.resume_token}
    signed_in("fiona").post(f"/tickets/{ticket.pk}/decision", form)
    assert fresh(ticket).answer == {"stops": []}


def test_the_decided_list_adds_up_only_what_was_approved(signed_in):
    decide(ask("10"))
    decide(ask("200"), decision="reject", comment="No.")
    decide(ask("3000"), decision="request_changes", comment="Why?")
    tally = signed_in("fiona").get("/inbox?view=decided").context["tally"]
    assert (tally.count, tally.totals) == (3, {"GBP": 10})


def test_a_paid_refund_s_figures_say_that_they_leave_it_out(signed_in):
    run, fiona = ask("100"), signed_in("fiona")
    path = f"/tickets/{open_ticket(run).pk}"
    assert "<dt>Already refunded</dt><dd>£0.00" in fiona.get(path).text
    decide(run)
    page = fiona.get(path).text
    assert "<dt>Other refunds</dt><dd>£0.00" in page
    assert "<dt>Remaining without this</dt><dd>£5,000.00" in page


def test_the_decided_list_names_everyone_who_signed(signed_in):
    decide(decide(ask("2000")), by="leo")
    decide(ask("10"), decision="reject", comment="No.")
    page = strip_tags(signed_in("fiona").get("/inbox?view=decided").text)
    assert "Paid signed by fiona, leo" in page
    assert "Rejected by fiona" in page


def test_a_delegation_is_listed_with_the_last_day_that_was_given(signed_in):
    day = timezone.localdate() + timedelta(days=3)
    page = signed_in("fiona").post("/delegation", {"to": "frank", "first": day, "last": day}, follow=True).text
    assert f"to {day.day} {day:%b %Y}, 23:59" in strip_tags(page)


@pytest.mark.parametrize("query", ["#10482", "order 10482", "cafe", "CAFÉ", "o'neill", "o\u2019neill"])
def test_search_finds_what_people_type(signed_in, query):
    add_order("10482", customer="O\u2019Neill's Café")
    wanted, _ = open_ticket(ask("5", "10482")), ask("5")
    assert [row.ticket for row in signed_in("fiona").get("/inbox", {"q": query}).context["rows"]] == [wanted]


def test_a_search_is_kept_across_tabs_and_says_where_it_has_matches(signed_in):
    decide(ask("5", reason="A teapot."))
    page = signed_in("fiona").get("/inbox", {"q": "teapot", "page": 2}).text
    assert '<a href="?view=all&amp;q=teapot">All of my roles</a>' in page
    assert '<a href="?view=decided&amp;q=teapot">Decided</a> has matches.' in page
    assert "atches</" not in signed_in("fiona").get("/inbox", {"q": "kettle"}).text


def test_the_way_back_from_a_ticket_leads_to_its_page_of_the_inbox(signed_in, monkeypatch):
    monkeypatch.setattr(inbox, "PAGE_SIZE", 1)
    _, second, fiona = ask("1"), open_ticket(ask("2")), signed_in("fiona")
    assert f'href="/tickets/{second.pk}?view=mine&amp;page=2"' in fiona.get("/inbox?page=2").text
    assert 'href="/inbox?view=mine&amp;page=2"' in fiona.get(f"/tickets/{second.pk}?view=mine&page=2").text


def test_routine_leaves_out_what_needs_several_signers(signed_in):
    add_order("big", "9000.00")
    small, _ = open_ticket(ask("10")), ask("2000", "big")
    assert [row.ticket for row in signed_in("fiona").get("/inbox?only=routine").context["rows"]] == [small]


def test_the_amount_filter_reads_money_and_says_when_it_cannot(signed_in):
    small, _, fiona = open_ticket(ask("20")), ask("21"), signed_in("fiona")
    assert [row.ticket for row in fiona.get("/inbox", {"up_to": "£20,50"}).context["rows"]] == [small]
    assert "2.000 can be read in two ways" in fiona.get("/inbox", {"up_to": "2.000"}).text


def test_long_order_numbers_keep_their_ends(signed_in):
    numbers = [f"{'marketplace-' * 5}{end}" for end in ("000123", "000124")]
    for number in numbers:
        add_order(number)
        ask("5", number)
    shown = re.findall(r'<td class="order muted long"><span>(.*?)</span>', signed_in("fiona").get("/inbox").text)
    assert [(len(text), text[-6:]) for text in shown] == [(36, "000123"), (36, "000124")]


def test_an_escalated_ticket_says_whose_signature_it_lacks_and_counts_it(signed_in):
    ticket, frank = open_ticket(run := ask()), signed_in("frank")
    tickets.escalate(ticket.pk, by="fiona", resume_token=ticket.resume_token, comment="Odd.")
    page = frank.get(f"/tickets/{ticket.pk}").text
    assert "cannot go ahead without a finance lead's signature" in page
    assert "0 of 1 signature" in page
    decide(run)
    assert "1 of 2 signatures" in frank.get(f"/tickets/{ticket.pk}").text
    assert "1 of 2" in frank.get("/inbox?view=all").context["rows"][0].html


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda ticket: messages.send(ticket.run_id, "Why?", by="frank"), "It waits for the requester's answer."),
        (lambda ticket: runs.cancel(ticket.run_id, by="rosa"), "The requester has withdrawn this."),
        (lambda ticket: runs.cancel(ticket.run_id, by="otto"), "This request was cancelled."),
        (
            lambda ticket: tickets.escalate(ticket.pk, by="frank", resume_token=ticket.resume_token, comment="Odd."),
            "It now waits for a finance lead.",
        ),
    ],
)
def test_a_row_that_has_left_an_open_inbox_says_why_and_cannot_be_ticked(signed_in, change, why):
    change(ticket := open_ticket(ask()))
    [row] = signed_in("fiona").get("/inbox/rows", {"shown": ticket.pk.hex}).context["departed"]
    assert (row.cells.gone, "checkbox" in row.html) == (why, False)


@pytest.mark.parametrize(
    ("by", "word", "line"), [("rosa", "Withdrawn", "rosa withdrew"), ("otto", "Cancelled", "was cancelled")]
)
def test_reviewers_can_tell_a_withdrawal_from_a_cancellation(signed_in, by, word, line):
    ticket, fiona = open_ticket(ask()), signed_in("fiona")
    runs.cancel(ticket.run_id, by=by)
    page = strip_tags(fiona.get(f"/tickets/{ticket.pk}").text)
    assert (word in page, line in page, word in fiona.get("/inbox?view=decided").text) == (True, True, True)


def test_a_question_for_a_text_does_not_call_its_answer_optional(signed_in):
    ticket = open_ticket(started(lambda state, ctx: {"value": ctx.ask("Which?", str, role="finance")}))
    assert '<label for="field-_answer">Answer</label>' in signed_in("fiona").get(f"/tickets/{ticket.pk}").text


def test_what_the_requester_sent_is_shown_once_and_before_the_advice(signed_in):
    ticket = open_ticket(run := ask())
    messages.send(run.pk, "The box was wet.", by="rosa")
    page = signed_in("fiona").get(f"/tickets/{ticket.pk}").text
    assert page.count("The box was wet.") == 1
    assert page.index("The box was wet.") < page.index("The recommendation")


def test_a_batch_with_nothing_left_does_not_blame_a_search(signed_in):
    fiona, batch = signed_in("fiona"), f"/inbox?parent={ask().pk}"
    assert "Nothing of this batch" in fiona.get(batch).text
    assert "No request matches" in fiona.get(f"{batch}&q=mug").text


def test_a_row_with_no_reason_does_not_say_its_amount_and_order_again(signed_in):
    ask("10", reason="")
    assert "£10.00 on order 1001" not in signed_in("fiona").get("/inbox").text.partition('class="why"')[2]


def test_a_held_run_s_ticket_does_not_claim_that_the_provider_is_being_asked(signed_in):
    bank = Bank(keys=True, look_up=False, approval=Rule("finance"))
    bank.after += [ConnectionResetError(), ConnectionResetError()]
    run = started(doing(lambda: bank.pay(10)))
    page, fiona = f"/tickets/{open_ticket(run).pk}", signed_in("fiona")
    decide(run)
    assert "Checking with it now" in fiona.get(page).text
    Run.objects.update(status="held", stop_reason="crash_loop", due_at=None)
    assert "held, and this is checked when it goes on" in fiona.get(page).text
