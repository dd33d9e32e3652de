import re

import pytest

from console.refunds.policy.drafts import Draft
from runner.workflows.refund.policy import changes, documents, sentences, versions
from tests.support.policies import LARGE, SMALL, TWO, policy, publish, rule
from tests.support.shop import add_order, ask, decide, drain, open_ticket

EVERYTHING = policy(
    rule("Odd", "deny", "share_of_order > 0.125", "kind != other", "requester = gone", "order_age_days >= 7"),
    rule("Few", "pay", "customer_refund_count <= 3", "customer_refunds < 1.25", "amount != 0"),
    rule("Legal", {"role": "legal", "signers": 3, "including": "board"}),
    text="One.\n\n<b>Two</b>",
    working_days_to_decide=3,
    caps={"customer": "0.00", "day": "2000.00"},
)


def typed(document, replacing=1, **changed):
    return dict(Draft.of(document, replacing).typed.lists()) | changed


def text(response):
    return response.getvalue().decode()


def test_a_policy_passes_through_the_editor_unchanged(signed_in, cast):
    ada = signed_in("ada")
    review = ada.post("/policy/GBP/edit", typed(EVERYTHING), follow=True)
    assert review.context["policy"] == EVERYTHING.model_dump_json()
    assert ("nobody holds the role legal" in (shown := text(review)), "<b>Two" in shown) == (True, False)
    assert versions.current(cast.ada.tenant_id, "GBP").number == 1
    ada.post("/policy/GBP/review", {"policy": review.context["policy"], "replacing": 1, "publish": "now"})
    assert versions.current(cast.ada.tenant_id, "GBP").document == EVERYTHING


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"r0-0-value": "2.000"}, "Write 2000 or 2.00"),
        ({"r0-0-value": "€20"}, "the currency is GBP"),
        ({"r0-0-value": ""}, "Finish this condition"),
        ({"r0-add": "amount"}, "Finish this condition"),
        ({"r0-name": "Large"}, "Two rules are called"),
        ({"r0-if": ["0:kind"], "r0-0-operator": "=", "r0-0-value": "other"}, "the customer&#x27;s own words"),
        ({"day_cap": "-5"}, "less than nothing"),
        ({"time": "300", "unit": "working_days"}, "at most 250 working days"),
    ],
)
def test_a_mistake_is_named_and_the_typing_is_kept(signed_in, changed, said):
    form = typed(policy(SMALL, LARGE), text="Kept words", **changed)
    response = signed_in("ada").post("/policy/GBP/edit", form, follow=True)
    assert (response.status_code, said in response.text, "Kept words" in response.text) == (422, True, True)


def test_a_version_published_meanwhile_is_not_replaced_unseen(signed_in, cast):
    publish(cast.ada, rule("Theirs", "deny", "amount > 5"))
    form = {"policy": policy(SMALL).model_dump_json(), "replacing": 1, "publish": "now"}
    response = signed_in("ada").post("/policy/GBP/review", form)
    assert (response.status_code, versions.current(cast.ada.tenant_id, "GBP").number) == (409, 2)
    assert ("ada published version 2 after you began" in (shown := text(response)), "“Theirs”" in shown) == (True, True)


def test_a_button_that_only_asks_never_publishes(signed_in, cast):
    form = {"policy": policy(SMALL).model_dump_json(), "replacing": 1, "publish": "ask"}
    assert signed_in("ada").post("/policy/GBP/review", form).status_code == 409
    assert versions.current(cast.ada.tenant_id, "GBP").number == 1


def test_versions_are_compared_and_gone_back_to(signed_in, cast):
    publish(cast.ada, SMALL, LARGE)
    publish(cast.ada, LARGE, window_days=30)
    page = signed_in("fiona").get("/policy/GBP/3?against=2")
    assert [line.change for line in page.context["differences"] if line.part == "rules"] == ["removed"]
    editor = signed_in("ada").get("/policy/GBP/edit?start=2")
    assert (editor.context["settings"]["replacing"].value(), 'value="Small"' in editor.text) == ("3", True)
    assert [signed_in("ada").get(f"/policy/{path}").status_code for path in ("GBP/4", "XYZ/1")] == [404, 404]


def test_a_ticket_names_its_rule_opens_the_text_and_says_that_it_needs_more(signed_in, cast):
    fiona, run = signed_in("fiona"), ask("600")
    publish(cast.ada, rule("Sizeable", TWO, "amount > 500"), text="Be kind.")
    shown = fiona.get(f"/tickets/{open_ticket(run).pk}").text
    for said in (
        "Rule “Sizeable”",
        "Be kind.",
        'href="/policy/GBP/2"',
        "It needed one signature then, and needs two now.",
    ):
        assert said in shown


def test_a_lead_sees_the_difference_and_the_back_test(signed_in, cast):
    leo = signed_in("leo")
    decide(ask("10"), decision="reject", comment="No.")
    changes.require_second_person(by=cast.ada)
    run = changes.propose(policy(SMALL, LARGE), replacing=1, by=cast.ada)
    drain()
    shown = leo.get(f"/tickets/{open_ticket(run).pk}").text
    assert ("1. Rule “Small”" in shown, "Rejected it" in shown, "Request changes" in shown) == (True, True, False)
    assert f"/tickets/{open_ticket(run).pk}" in leo.get("/policy").text
    assert "Withdraw" in signed_in("ada").get(f"/requests/{run.pk}").text
    assert "refund_policy" not in signed_in("rosa").get("/runs/new").text + signed_in("rosa").get("/import/").text


def test_the_page_of_limits_cannot_wipe_out_other_rules_or_skip_the_second_person(signed_in, cast):
    ada, form = signed_in("ada"), {"field-two_signers_from": "70", "field-window_days": "90"}
    publish(cast.ada, LARGE, text="Kept.", caps={"day": "9"})
    ada.post("/limits", form | {"replacing": 2})
    now = versions.current(cast.ada.tenant_id, "GBP")
    assert (now.summary.two_signers_from, now.document.text, now.document.caps.day) == (70, "Kept.", 9)
    publish(cast.ada, rule("All", "deny"))
    assert ada.post("/limits", form | {"replacing": 4}).status_code == 409
    publish(cast.ada, LARGE)
    changes.require_second_person(by=cast.ada)
    ada.post("/limits", form | {"replacing": 5})
    assert (versions.current(cast.ada.tenant_id, "GBP").number, changes.open_proposals(cast.ada.tenant_id).count()) == (
        5,
        1,
    )


def test_each_currency_of_the_orders_has_a_tab(signed_in):
    add_order("2", "5", "JPY")
    add_order("3", "5", "EUR")
    assert signed_in("ada").get("/policy").context["currencies"] == ["EUR", "GBP", "JPY"]


def test_the_button_of_limits_that_only_asks_never_publishes(signed_in, cast):
    ada, form = signed_in("ada"), {"field-two_signers_from": "70", "field-window_days": "90", "replacing": 1}
    changes.require_second_person(by=cast.ada)
    assert 'name="publish" value="ask"' in ada.get("/limits").text
    dropping = changes.propose_no_second_person(by=cast.ada)
    drain()
    decide(dropping, "leo")
    response = ada.post("/limits", form | {"publish": "ask"})
    assert (response.status_code, versions.current(cast.ada.tenant_id, "GBP").number) == (409, 1)
    assert ("no longer needs a second person" in response.text, "Publish version 2" in response.text) == (True, True)


def test_a_proposal_s_page_has_sentences_and_is_corrected_in_the_editor(signed_in, cast):
    changes.require_second_person(by=cast.ada)
    ada, run = signed_in("ada"), changes.propose(EVERYTHING, replacing=1, by=cast.ada)
    drain()
    decide(run, "leo", "reject", comment="No.")
    shown = ada.get(f"/requests/{run.pk}").text
    assert "Added: 3. Rule “Legal”: Whatever the refund, it needs three signatures from legal" in shown
    assert ("customer_refund_count" in shown, "<b>Two" in shown) == (False, False)
    editor = ada.get(f"/requests/{run.pk}/again", follow=True)
    assert ('value="Legal"' in editor.text, editor.request["PATH_INFO"]) == (True, "/policy/GBP/edit")
    assert ada.get(f"/policy/EUR/edit?proposal={run.pk}").status_code == 404
    assert signed_in("stranger").get(f"/policy/GBP/edit?proposal={run.pk}").status_code == 404


@pytest.mark.parametrize(("days_ago", "is_late"), [(91, True), (3, False)])
def test_a_back_test_blames_the_window_only_for_what_was_outside_it(signed_in, days_ago, is_late):
    add_order("7", days_ago=days_ago)
    ask("10", "7"), ask("10", "7")
    shown = text(signed_in("ada").post("/policy/GBP/edit", typed(policy(SMALL)), follow=True))
    assert ("because the order was outside the window" in shown, "as flagged" in shown) == (is_late, not is_late)


def test_each_step_of_a_draft_is_a_page_that_can_be_gone_back_to(signed_in, cast):
    ada = signed_in("ada")
    first, second = (re.search(r'"(/policy/GBP/edit.*?)"', ada.get("/policy").text)[1] for _ in range(2))
    assert ada.post(first, typed(policy(SMALL), button="add_rule")).url == first
    ada.post(second, typed(policy(LARGE), text="Another tab", button="add_rule"))
    review = ada.post(first, typed(policy(SMALL), text="Typed last")).url
    assert ("Typed last" in ada.get(first).text, "Another tab" in ada.get(second).text) == (True, True)
    form = {"policy": ada.get(review).context["policy"], "replacing": 1}
    tried = ada.post(review, form | {"since": "2020-01-02", "until": "2020-02-03"}).url
    assert "from 2 Jan 2020 to 3 Feb 2020" in text(ada.get(tried))
    assert versions.current(cast.ada.tenant_id, "GBP").number == 1

    ada.post(review, form | {"publish": "now"})

    assert ("Already in force" in (shown := text(ada.get(review))), 'name="publish"' in shown) == (True, False)
    assert "no longer kept" in ada.get("/policy/GBP/review?draft=0123456789ab", follow=True).text


def test_the_page_opens_on_the_usual_currency_and_stays_on_the_chosen_one(signed_in):
    ada = signed_in("ada")
    for number, currency in enumerate(["EUR", "USD", "USD", "USD"]):
        add_order(f"other-{number}", "5", currency)
    assert ada.get("/policy").context["currency"] == "USD"
    for action in re.findall(r'action="(/policy/.*?)"', ada.get("/policy?currency=GBP").text):
        assert ada.post(action, {"required": "yes", "time_zone": "UTC"}).url == "/policy?currency=GBP"


def test_an_overtaken_proposal_is_not_said_to_await_approval(signed_in, cast):
    ada = signed_in("ada")
    changes.require_second_person(by=cast.ada)
    first, _ = (changes.propose(policy(each), replacing=1, by=cast.ada) for each in (SMALL, LARGE))
    drain()
    assert ada.get("/policy").text.count("until a finance lead has approved it") == 2
    decide(first, "leo")
    assert ("can no longer be approved" in (shown := ada.get("/policy").text), "until a finance" in shown) == (
        True,
        False,
    )


def test_a_changed_setting_is_old_and_new_and_not_removed_and_added():
    before = documents.default("GBP")
    changed = sentences.differences(before, before.model_copy(update={"window_days": 7}))
    assert [(each.label, "7 days" in each.words) for each in changed] == [("Old", False), ("New", True)]
