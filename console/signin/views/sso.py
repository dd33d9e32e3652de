"""Going to the identity provider, and coming back.

It starts from a link, since browsers hold a form's redirects to the content security policy's `form-action`. What
the way back needs is kept in a signed cookie, so following the link stores nothing.
"""

import json
import logging

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.crypto import constant_time_compare

from console import problems
from console.signin import identities, sessions
from console.signin.access import public
from console.signin.settings import Provider
from runner.errors import Forbidden, Missing, SignoffError

logger = logging.getLogger("signoff.signin")
COOKIE, SECONDS_TO_RETURN = "sso", 600


@public("GET")
def leave(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    from console.signin import oidc  # its libraries are slow to load, and most installations never need them

    try:
        address, kept = oidc.begin(request, provider)
    except oidc.FAILURES as error:
        return _failed(request, error)
    response = HttpResponseRedirect(address)
    response.set_signed_cookie(
        COOKIE,
        json.dumps(kept | {"next": sessions.destination(request)}),
        max_age=SECONDS_TO_RETURN,
        path=reverse("sso"),
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


@public("GET")
def come_back(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    from console.signin import oidc

    kept = json.loads(request.get_signed_cookie(COOKIE, "", max_age=SECONDS_TO_RETURN) or "{}")
    if not (kept and constant_time_compare(kept["state"], request.GET.get("state", ""))):
        raise Forbidden("This sign-in took too long, or was started in another window. Start again.")
    if "code" not in request.GET:
        raise Forbidden("Your identity provider did not sign you in. Start again, or ask an admin.")
    try:
        claims = oidc.finish(request, provider, kept)
    except oidc.FAILURES as error:
        return _failed(request, error)
    auth.login(request, identities.match(provider, claims), "django.contrib.auth.backends.ModelBackend")
    sessions.begin(request)
    response = HttpResponseRedirect(kept["next"])
    response.delete_cookie(COOKIE, path=reverse("sso"))
    return response


def _provider() -> Provider:
    provider = identities.configured()
    if provider is None:
        raise Missing("Single sign-on is not set up here.")
    return provider


def _failed(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.warning("Single sign-on failed at the identity provider: %s: %s", type(error).__name__, error)
    message = "Your identity provider could not be reached, or its answer could not be trusted. The log says why."
    return problems.respond(request, SignoffError(message), 502)
