"""Who is reading a page."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from console import problems
from console.signin import sessions, tenancy
from runner import delegations
from runner.delegations import Authority
from runner.errors import SignoffError
from runner.models import Member

View = Callable[..., HttpResponse]


class Request(HttpRequest):
    member: Member
    memberships: list[Member]
    authority: Authority
    htmx: HtmxDetails


def public(*methods: str) -> Callable[[View], View]:
    """For anyone. It shows a refusal as a page."""

    def decorate(view: View) -> View:
        @wraps(view)
        def answered(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            try:
                return view(request, **kwargs)
            except SignoffError as error:
                return problems.respond(request, error)

        allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)
        return never_cache(require_http_methods(allowed)(answered))

    return decorate


def page(*methods: str, before_totp: bool = False) -> Callable[[View], View]:
    """For members who have passed every step of signing in. It sets `request.member`.

    `before_totp` also lets in someone who has yet to set up the second step that their tenant requires.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: Request, **kwargs: Any) -> HttpResponse:
            if not request.user.is_authenticated:
                return _detour(request, "login")
            members = tenancy.memberships(request)
            device, answered = vars(members[0])["device"], sessions.answered(request)
            if answered and answered != device:  # this may be the very device that was lost
                auth.logout(request)
                return _detour(request, "login")
            if device and not answered:
                return _detour(request, "login_code")
            request.memberships, request.member = members, tenancy.choose(request, members)
            request.authority = delegations.authority(request.member)
            others = [member for member in members if member != request.member]
            if request.method == "GET" and not request.htmx and (there := tenancy.elsewhere(others, kwargs)):
                return render(request, "signin/elsewhere.html", {"there": there})
            if vars(request.member)["requires_totp"] and not device and not before_totp:
                return _detour(request, "set_up_totp")
            return view(request, **kwargs)

        return public(*methods)(guarded)

    return decorate


def _detour(request: Request, step: str) -> HttpResponse:
    if not request.htmx:
        came_from = urlsplit(request.headers.get("Referer", "")).path or "/"
        return redirect_to_login(request.get_full_path() if request.method != "POST" else came_from, step)
    # htmx would follow a redirect and put the form inside a panel.
    return HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/", step).url)
