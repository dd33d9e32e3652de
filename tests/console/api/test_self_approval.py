import pytest

from runner import people
from tests.support.shop import ask, drain, fresh, open_ticket, paid


@pytest.mark.parametrize("asked", [{"by": "fiona"}, {"on_behalf_of": "fiona"}])
def test_nobody_approves_their_own_request_by_page_bulk_or_api(api, signed_in, cast, asked):
    people.add_member("shop", cast.fiona.user, ["requester"])
    ticket, browser = open_ticket(ask(**asked)), signed_in("fiona")
    answer = {"decision": "approve", "resume_token": ticket.resume_token}
    by_page = browser.post(f"/tickets/{ticket.pk}/decision", answer)
    in_bulk = browser.post("/inbox/decide", answer | {"row": f"{ticket.pk}:{ticket.resume_token}"}, follow=True)
    by_api = api("fiona").post(f"tickets/{ticket.pk}/decision", answer)
    drain()
    assert (by_page.status_code, by_api.status_code) == (403, 403)
    assert all("someone else must decide it" in response.text for response in (by_page, in_bulk, by_api))
    assert (fresh(ticket).is_open, ticket.signatures.count(), paid()) == (True, 0, [])
