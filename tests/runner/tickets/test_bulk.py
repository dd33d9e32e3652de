import pytest

from runner import delegations, people
from runner.errors import Invalid
from runner.tickets import bulk
from tests.support.shop import add_order, ask, decide, drain, open_ticket, paid


@pytest.fixture(autouse=True)
def orders(cast):
    add_order("1001", "900.00")
    add_order("big", "9000.00")
    add_order("old", days_ago=400)


def shown(*runs):
    return {ticket.pk: ticket.resume_token for ticket in map(open_ticket, runs)}


def test_each_row_is_decided_by_itself_as_it_was_shown(cast):
    people.add_member("shop", cast.fiona.user, ["requester"])
    add_order("theirs", tenant="other")
    foreign = ask("1", "theirs", tenant="other", by="stranger")
    routine, flagged, own, edited, taken = ask("1"), ask("2", "old"), ask("3", by="fiona"), ask("2000", "big"), ask("5")
    rows = shown(foreign, routine, flagged, own, edited, taken)
    decide(edited, "leo", args={"amount": "1500"})
    decide(taken, "frank", "reject", comment="No.")

    lines = bulk.decide(rows, delegations.authority(cast.fiona), "approve")
    drain()
    assert [line.problem for line in lines] == [
        "",
        "This is flagged. Open it to decide.",
        "You asked for this, so someone else must decide it.",
        "This has changed since you saw it. Look at it again before deciding.",
        "This was already rejected by frank.",
    ]
    assert paid() == [1]


def test_flagged_tickets_may_be_rejected_together_with_a_reason(cast):
    run, fiona = ask("2", "old"), delegations.authority(cast.fiona)
    with pytest.raises(Invalid, match="Give a reason"):
        bulk.decide(shown(run), fiona, "reject")
    bulk.decide(shown(run), fiona, "reject", "Too late.")
    assert run.tickets.get().status == "rejected"
