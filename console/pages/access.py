"""Who is reading a page."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from console import problems
from runner import delegations, people
from runner.delegations import Authority
from runner.errors import Forbidden, SignoffError
from runner.models import Member

View = Callable[..., HttpResponse]


class Request(HttpRequest):
    member: Member
    authority: Authority
    htmx: HtmxDetails


def page(*methods: str) -> Callable[[View], View]:
    """For signed-in members only. It sets `request.member`, and shows a refusal from `runner` as a page."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: Request, **kwargs: Any) -> HttpResponse:
            if not request.user.is_authenticated:
                return _to_login(request)
            try:
                request.member = _member(request)
                request.authority = delegations.authority(request.member)
                return view(request, **kwargs)
            except SignoffError as error:
                return problems.respond(request, error)

        allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)
        return never_cache(require_http_methods(allowed)(guarded))

    return decorate


def _member(request: Request) -> Member:
    member = people.members().filter(user__pk=request.user.pk or 0).order_by("pk").first()
    if member is None:
        raise Forbidden("You are not a member of any tenant. Ask an admin to add you.")
    return member


def _to_login(request: Request) -> HttpResponse:
    if not request.htmx:
        came_from = urlsplit(request.headers.get("Referer", "")).path or "/"
        return redirect_to_login(request.get_full_path() if request.method != "POST" else came_from)
    # htmx would follow a redirect and put the sign-in form inside a panel.
    return HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/").url)
