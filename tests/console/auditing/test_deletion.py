import io
from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.management import call_command

from runner import runs
from runner.errors import Invalid, Missing
from runner.models import AuditEntry, Run
from tests.support.graphs import line
from tests.support.shop import ask, decide, drain, fresh, paid


def command(*args):
    call_command(*map(str, args), stdout=(out := io.StringIO()))
    return out.getvalue()


def test_an_admin_erases_a_run_after_confirming_and_everything_that_shows_it_still_opens(signed_in, api):
    def question(state, ctx):
        return {"value": ctx.ask("How many?", int, role="finance", expires_in=timedelta(days=1))}

    asked = runs.start(line(question), {}, tenant="shop")
    drain()
    ada = signed_in("ada")
    for run in (decide(asked, decision="answer", answer=3), decide(ask(), args={"amount": "60.00"}, comment="Fine.")):
        assert "cannot be undone" in ada.get(f"/runs/{run.pk}/erase").text
        assert fresh(run).erased_at is None
        assert "has been erased" in ada.post(f"/runs/{run.pk}/erase", {"what": "run"}, follow=True).text
        assert "The content was erased" in signed_in("fiona").get(f"/tickets/{run.tickets.get().pk}").text
        assert api("ada").get(f"runs/{run.pk}").json()["state"] == {}
        assert [item["name"] for item in api("ada").get(f"runs/{run.pk}/trace").json()["items"]] == ["erased"]
        assert "Erased by ada" in command("trace", run.pk)
    decided = signed_in("fiona").get("/inbox?view=decided").text
    assert ("£60.00" in decided, "Paid" in decided, "Maya" in decided) == (True, True, False)
    assert [api("ada").get(path).status_code for path in ("tickets", "calls", "runs")] == [200] * 3
    assert "Its text was erased" in ada.get("/audit").text


def test_only_the_tenant_s_admin_may_erase_and_only_what_has_ended(signed_in):
    run, waiting = decide(ask()), ask()
    for name, status in [("otto", 403), ("rosa", 403), ("stranger", 404)]:
        for run_id in (run.pk, uuid4()):
            assert signed_in(name).post(f"/runs/{run_id}/erase", {"what": "run"}).status_code == status
    assert "cannot be erased yet" in signed_in("ada").get(f"/runs/{waiting.pk}/erase").text
    assert signed_in("ada").post(f"/runs/{waiting.pk}/erase", {"what": "run"}).status_code == 409
    assert not Run.objects.exclude(erased_at=None).exists()


def test_the_page_offers_the_whole_thread(signed_in):
    first, _ = (ask(order="none", thread="maya") for _ in range(2))
    path = f"/runs/{first.pk}/erase"
    assert "Erase the whole thread" in signed_in("ada").get(path).text
    assert "2 runs has been erased" in signed_in("ada").post(path, {"what": "thread"}, follow=True).text


def test_an_erased_request_is_not_paid_again_through_the_api_or_an_import(api, tmp_path):
    (file := tmp_path / "refunds.csv").write_text("request_id,order,amount,currency\nr-1,1001,5.00,GBP\n")
    importing = ("import", "refund", file, "--tenant", "shop", "--as", "rosa")
    request = {"graph": "refund", "key": "r-2", "input": {"order": "1001", "amount": "6.00", "currency": "GBP"}}
    command(*importing)
    api("rosa").post("runs", request)
    drain()
    for run in Run.objects.order_by("key"):
        assert command("purge", "--tenant", "shop", "--run", decide(run).pk) == "Erased 1 run.\n"
    assert "Started 0 runs" in command(*importing)
    assert api("rosa").post("runs", request).status_code == 200
    assert (Run.objects.count(), paid()) == (2, [5, 6])


def test_a_period_that_would_erase_at_once_is_confirmed_first(cast, signed_in, later):
    run, ada = ask(order="none"), signed_in("ada")
    later(days=10)
    assert "No retention period" in command("purge")
    assert signed_in("otto").post("/retention", {"days": "7", "confirmed": "7"}).status_code == 403
    assert {ada.post("/retention", {"days": days}).status_code for days in ("0", "-1", "1.5", "x", "9" * 9)} == {422}
    assert "Save, and erase 1 run" in ada.post("/retention", {"days": "7"}).text
    assert fresh(cast.ada.tenant).retention_days is None
    ada.post("/retention", {"days": "7", "confirmed": "7"})
    assert command("purge") == "shop: erased 1 run past the 7-day period.\n"
    assert fresh(run).erased_at
    ada.post("/retention", {"days": ""})
    changes = AuditEntry.objects.filter(action="retention.changed").order_by("number")
    assert [entry.detail for entry in changes] == [{"days": 7, "was": None}, {"days": None, "was": 7}]


def test_purge_says_what_is_wrong(cast):
    run = ask(order="none", thread="maya")
    with pytest.raises(Invalid, match="need --tenant"):
        command("purge", "--run", run.pk)
    for option, value in [("--run", run.pk), ("--run", ""), ("--thread", "maya"), ("--thread", "")]:
        with pytest.raises(Missing):
            command("purge", "--tenant", "other", option, value)
