import re
import time
from datetime import timedelta

from django.test import Client

from console.signin import tokens
from runner import delegations
from runner.models import AuditEntry
from runner.store import clock


def issue(browser, path, name="Helpdesk"):
    session = browser.session
    session["proved_at"] = time.time()  # as signing in leaves it
    session.save()
    return re.search(r"so_[\w-]{43}", browser.post(f"{path}/tokens", {"name": name}).text)[0]


def works(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"}).get("/api/v1/runs").status_code == 200


def test_a_token_is_shown_once_and_revoked_by_itself(cast, signed_in):
    ada, path = signed_in("ada"), f"/people/{cast.rosa.pk}"
    first, second = issue(ada, path), issue(ada, path, "Shop")
    assert ada.post(f"{path}/tokens", {"name": "Shop"}).status_code == 409
    assert ada.post(f"{path}/tokens", {"name": " "}).status_code == 422
    page = ada.get(path).text
    assert "Helpdesk" in page
    assert first not in page
    ada.post(f"{path}/tokens/revoke", {"token": cast.rosa.tokens.get(name="Helpdesk").pk})
    assert (works(first), works(second)) == (False, True)
    assert [(e.actor, e.action, e.detail["member"], e.detail["name"]) for e in AuditEntry.objects.order_by("id")] == [
        ("ada", "token.issued", "rosa", "Helpdesk"),
        ("ada", "token.issued", "rosa", "Shop"),
        ("ada", "token.revoked", "rosa", "Helpdesk"),
    ]


def test_only_a_reviewer_makes_their_tokens_and_no_colleague_revokes_them(cast, signed_in):
    assert signed_in("ada").post(f"/people/{cast.fiona.pk}/tokens", {"name": "Mine"}).status_code == 403
    secret, form = issue(signed_in("fiona"), "/account"), {"token": cast.fiona.tokens.get().pk}
    assert signed_in("frank").post("/account/tokens/revoke", form).status_code == 404
    assert works(secret)
    signed_in("fiona").post("/account/tokens/revoke", form)
    assert not works(secret)


def test_becoming_a_reviewer_revokes_the_tokens_that_an_admin_has_seen(cast, signed_in):
    ada, path = signed_in("ada"), f"/people/{cast.rosa.pk}"
    seen, own = issue(ada, path), issue(signed_in("rosa"), "/account", "Own")
    ada.post(f"{path}/roles", {"roles": ["finance"]})
    assert (works(seen), works(own)) == (False, True)


def test_an_admin_gets_no_token_that_stands_in_for_a_reviewer(cast, signed_in):
    ada, path = signed_in("ada"), f"/people/{cast.otto.pk}"
    seen, own = issue(ada, path), issue(signed_in("otto"), "/account", "Own")
    assert tokens.bearer(seen) == cast.otto
    delegations.delegate(cast.fiona, "otto", starts_at=clock.now(), ends_at=clock.now() + timedelta(days=1))
    assert ada.post(f"{path}/tokens", {"name": "Another"}).status_code == 403
    assert (tokens.bearer(seen), tokens.bearer(own)) == (None, cast.otto)
