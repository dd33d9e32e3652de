"""The page "Ask for a refund", as it works without JavaScript."""

import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from pydantic import create_model

from console.attachments import files
from runner import people, registry
from runner.models import Run
from runner.runs import again
from runner.workflows.refund.models import Line
from tests.console.requesting.test_request_pages import photo
from tests.support.graphs import line
from tests.support.shop import add_order, ask, decide, drain

FORM = {"key": "form-1", "order": "#2002", "amount": "12.50", "reason": "<b>Broken</b>"}
LINES = [
    {"sku": "M1", "name": "Mug", "quantity": 2, "amount": "20.00"},
    {"sku": "L1", "name": "Lid", "quantity": 1, "amount": "4.50"},
    {"sku": "T1", "name": "Teapot", "quantity": 1, "amount": "35.50"},
]


@pytest.fixture
def rosa(signed_in):
    add_order("2002", "60.00", customer="Tom Brennan", email="tom@example.com", lines=LINES)
    return signed_in("rosa")


def test_an_order_shows_what_remains_and_what_colleagues_have_asked_for(rosa, cast):
    people.add_member("shop", cast.otto.user, ["requester"])
    decide(ask("15", "2002"))
    theirs = ask("7", "2002", reason="A private word", by="otto")
    page = rosa.get("/ask?order=02002").text
    for phrase in ("Remaining</dt><dd>£45.00", "£7.00 has already been asked for", "£7.00 by otto", "Paid £15.00"):
        assert phrase in page
    assert [each for each in (str(theirs.pk), "A private word", "tom@") if each in page] == []


def test_ticked_lines_become_the_amount_and_words_and_a_double_click_starts_one_run(rosa):
    form = FORM | {"amount": "", "lines": [line.pk for line in Line.objects.all()[:2]]}
    urls = {rosa.post("/ask", form | {"attachments": photo()}).url for _ in range(2)}
    run = Run.objects.get()
    assert (urls, len(files.of(run))) == ({f"/requests/{run.pk}"}, 1)
    reason = "<b>Broken</b>\n\nItems: 2 x Mug (£20.00); 1 x Lid (£4.50)"
    assert again.first_input(run) == {"order": "2002", "amount": "24.50", "currency": "GBP", "reason": reason}


def test_the_second_click_finds_its_request_even_if_that_has_taken_all_that_remained(rosa):
    first = rosa.post("/ask", FORM | {"amount": "60"})
    drain()
    decide(Run.objects.get())
    assert rosa.post("/ask", FORM | {"amount": "60"}).url == first.url


def test_a_form_that_is_changed_after_it_was_sent_asks_before_making_a_second_request(rosa):
    rosa.post("/ask", FORM)
    refused = rosa.post("/ask", FORM | {"amount": "13"})
    assert (refused.status_code, "already sent this form" in refused.text, Run.objects.count()) == (409, True, 1)
    rosa.post("/ask", FORM | {"amount": "13", "key": re.search(r'name="key" value="(.*?)"', refused.text)[1]})
    assert Run.objects.count() == 2


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"order": "7777"}, "There is no order “7777”"),
        ({"order": "brennan"}, "Choose the order from the list"),
        ({"order": ""}, "Say which order"),
        ({"amount": "60.01"}, "£60.01 is more than the £60.00 that remains"),
        ({"amount": "0"}, "more than zero"),
        ({"amount": "0.0051"}, "too many decimal places"),
        ({"amount": "€20"}, "the currency is GBP"),
        ({"amount": ""}, "Type an amount, or tick the items"),
        ({"lines": "0"}, "Tick them again"),
        ({"attachments": SimpleUploadedFile("a.png", b"no picture")}, "Choose your files again"),
    ],
)
def test_a_mistake_is_named_beside_its_field_and_the_typing_kept(rosa, mistake, cause):
    form = FORM | mistake
    response = rosa.post("/ask", form)
    assert (response.status_code, Run.objects.count(), "&lt;b&gt;Broken" in response.text) == (422, 0, True)
    assert cause in " ".join(re.findall(r'class="problem">(.*?)</p>', response.text))
    assert all(f'value="{form[name]}"' in response.text for name in ("order", "amount") if form[name])


def test_finding_and_picking_an_order_keep_the_typing_and_start_nothing(rosa):
    found = rosa.post("/ask", FORM | {"order": "brennan", "find": ""}).text
    assert 'name="pick" value="2002"' in found
    picked = rosa.post("/ask", FORM | {"order": "brennan", "pick": "2002"}).text
    assert ("Teapot" in picked, 'value="12.50"' in picked, "&lt;b&gt;Broken" in picked) == (True, True, True)
    assert not Run.objects.exists()


def test_only_the_tenant_s_requesters_find_its_orders(rosa, signed_in):
    assert signed_in("fiona").get("/ask?order=2002").status_code == 403
    assert "Brennan" not in signed_in("stranger").get("/ask?order=2002").text
    assert signed_in("stranger").post("/ask", FORM).status_code == 422


def test_no_page_offers_the_graphs_that_programs_start(rosa, signed_in):
    assert "Ask for something else" not in rosa.get("/ask").text
    for browser, path in [(rosa, "/runs/new"), (rosa, "/import/"), (signed_in("otto"), "/new-schedule")]:
        page = browser.get(path)
        assert (page.status_code, re.findall("graph=(?:approval|tutorial)", page.text)) == (200, [])
        assert 'aria-current="page">Tutorial<' in browser.get(path, {"graph": "tutorial"}).text


def test_asking_for_something_else_does_not_lead_to_a_form_of_json(rosa):
    registry.register(line(lambda state, ctx: None, state=create_model("Lists", items=dict), name="lists"))
    registry.register(line(lambda state, ctx: None, state=create_model("Note", text=str), name="note"))
    assert "As JSON" in rosa.get("/runs/new?graph=lists").text
    page = rosa.get(rosa.get("/ask").context["other_url"])
    assert (page.status_code, "As JSON" in page.text) == (200, False)
