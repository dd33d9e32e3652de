"""Checking a request's host, method, size and rate, and setting its reader's time zone."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone

from console import problems
from console.api.auth import member_of
from console.guards import throttle
from console.imports import limits
from console.monitoring import probes
from console.signin import lockout
from runner.errors import SignoffError, TooLarge

Handler = Callable[[HttpRequest], HttpResponse]
PROBES = {"/healthz": probes.alive, "/readyz": probes.ready}


def front_door(get_response: Handler) -> Handler:
    """A health check comes over plain HTTP, to whatever address this process has. All else must name our host."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if probe := PROBES.get(request.path):
            return probe(request)
        try:
            request.get_host()
        except DisallowedHost:
            message = "Signoff is not set up for this host name. Set SIGNOFF_URL to the address that people use."
            if request.path.startswith("/api/"):
                return problems.respond(request, SignoffError(message, code="unknown_host"), 400)
            return HttpResponse(message, "text/plain", 400)  # a page's styles would be refused too
        return get_response(request)

    return middleware


def explain_wrong_method(get_response: Handler) -> Handler:
    """Django and Ninja answer with a blank page and plain text."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code != 405:
            return response
        allowed = response["Allow"]
        response = problems.respond(
            request, SignoffError(f"This address takes only {allowed}.", code="wrong_method"), 405
        )
        response["Allow"] = allowed
        return response

    return middleware


def limit_body(get_response: Handler) -> Handler:
    """Refuse an oversized body by its declared length, before anything reads it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        declared, limit = request.META.get("CONTENT_LENGTH") or "0", settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if declared.isdecimal() and int(declared) > limit:
            if request.path != reverse("import"):
                error = TooLarge(f"The request has {int(declared):,} bytes, and the limit is {limit:,}.")
                return problems.respond(request, error)
            if int(declared) > limits.MOST_BYTES + limit:
                return problems.respond(request, limits.too_many_bytes())
        return get_response(request)

    return middleware


def limit_rate(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        try:
            throttle.admit(*_caller(request))
        except throttle.TooMany as error:
            response = problems.respond(request, error, 429)
            response["Retry-After"] = error.seconds
            return response
        return get_response(request)

    return middleware


def _caller(request: HttpRequest) -> tuple[str, int]:
    """With its limit. Pages are counted apart, so that nobody's runaway script keeps them from their inbox."""
    address, most = lockout.address_of(request), settings.SIGNOFF_REQUESTS_PER_MINUTE
    if request.path.startswith("/api/"):
        if member := member_of(request):
            return f"member:{member.pk}", most
    elif request.path.startswith("/webhooks/"):  # a provider's events come as fast as refunds are made
        return f"provider:{address}", most
    elif request.method == "POST" and request.path.startswith(("/login", "/password/")):
        # The lockout is by name, and would let one address try a password on every name.
        return f"sign-in:{address}", max(1, settings.SIGNOFF_ANONYMOUS_REQUESTS_PER_MINUTE // 10)
    elif request.user.is_authenticated:
        return f"user:{request.user.pk}", most
    return f"address:{address}", settings.SIGNOFF_ANONYMOUS_REQUESTS_PER_MINUTE


def reader_time_zone(get_response: Handler) -> Handler:
    """Show times in the zone that the reader's browser has put in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = None
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            zone = ZoneInfo(unquote(request.COOKIES.get("zone", "UTC")))
        with timezone.override(zone):
            return get_response(request)

    return middleware
