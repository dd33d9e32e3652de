from runner import engine
from runner.models import Ticket
from runner.workflows.approval.scenarios import ASKED


def test_an_outside_action_reads_as_words_and_money(api, signed_in):
    facts = {"customer": "Maya <b>", "flags": ["A new account"], "parcel": {"days_late": 9}}
    run = api("rosa").post("runs", {"graph": "approval", "input": ASKED | {"summary": "Late.", "facts": facts}}).json()
    engine.advance(run["id"])
    ticket, fiona = Ticket.objects.get(), signed_in("fiona")
    inbox, page = fiona.get("/inbox").text, fiona.get(f"/tickets/{ticket.pk}").text
    for words in ("Maya &lt;b&gt;", "£64.50", "1001", "Refund order. Late.", "Flagged"):
        assert words in inbox
    for words in (">Refund order: £64.50</button>", "<dt>Days late</dt>", "A new account", "Maya &lt;b&gt;"):
        assert words in page

    api("fiona").post(f"tickets/{ticket.pk}/decision", {"decision": "approve", "resume_token": ticket.resume_token})
    engine.advance(run["id"])
    assert "Signoff cannot see whether it does" in fiona.get(f"/tickets/{ticket.pk}").text
