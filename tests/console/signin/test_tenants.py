import json
import re

import pytest
from django.core.management import call_command

from runner import people
from runner.models import Role
from tests.support.shop import ask, open_ticket
from tests.support.visitor import hidden


@pytest.fixture
def both(cast, window):
    """An admin and reviewer of `other`, where they start, and of `shop`."""
    people.add_member("shop", cast.stranger.user, ["admin", "finance"])
    return window("stranger")


def tenants_with(role):
    return list(Role.objects.filter(name=role).values_list("tenant__slug", flat=True))


def test_a_person_switches_to_their_own_tenants_only(both, window):
    ask()
    assert "64.50" not in both.get("/inbox").text
    both.submit("/tenants", to="shop")
    assert "64.50" in both.get("/inbox").text
    fiona = window("fiona")
    assert (
        fiona.submit("/tenants", to="other").status_code == fiona.poll(**{"Signoff-Tenant": "other"}).status_code == 403
    )


def test_a_link_into_the_other_tenant_offers_the_switch(both):
    run = ask()
    for path in (f"/tickets/{open_ticket(run).pk}", f"/runs/{run.pk}"):
        both.submit("/tenants", to="other")
        offer = both.get(path).text
        assert ("Switch to shop" in offer, "64.50" in offer) == (True, False)
        assert "64.50" in both.post("/tenants", hidden(offer) | {"to": "shop"}, follow=True).text


def test_a_link_into_a_third_tenant_finds_nothing(cast, window):
    people.add_member("third", cast.stranger.user, ["admin"])
    assert window("stranger").get(f"/runs/{ask().pk}").status_code == 404


def test_a_form_and_a_poll_stay_with_the_tenant_of_their_page(both):
    ask()
    both.submit("/tenants", to="shop")
    page = both.get("/people").text
    both.submit("/tenants", to="other")
    headers = json.loads(re.search(r"<body hx-headers='(.*?)'", page)[1])
    assert ("64.50" in both.poll(**headers).text, "64.50" in both.get("/inbox").text) == (True, False)
    after = both.post("/people/roles", hidden(page) | {"role": "legal"}, follow=True)
    assert (tenants_with("legal"), after.wsgi_request.member.tenant.slug) == (["shop"], "shop")


def test_a_form_never_falls_through_to_the_tenant_that_is_left(both):
    both.submit("/tenants", to="shop")
    form = hidden(both.get("/people").text) | {"role": "legal"}
    assert both.post("/people/roles", form | {"in_tenant": ""}).status_code == 403
    call_command("removeuser", "stranger", "--tenant", "shop")
    assert (both.post("/people/roles", form).status_code, tenants_with("legal")) == (403, [])
    assert both.get("/people").wsgi_request.member.tenant.slug == "other"
