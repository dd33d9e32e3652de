from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone

from console import problems
from console.imports import limits
from runner.errors import TooLarge

Handler = Callable[[HttpRequest], HttpResponse]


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


def reader_time_zone(get_response: Handler) -> Handler:
    """Show times in the zone that the reader's browser has put in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = None
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            zone = ZoneInfo(unquote(request.COOKIES.get("zone", "UTC")))
        with timezone.override(zone):
            return get_response(request)

    return middleware
