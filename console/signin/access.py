"""Who is reading a page, and in which of their tenants. Every view is wrapped in `page` or `public`."""

from collections.abc import Callable
from functools import wraps
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from allauth.mfa.models import Authenticator
from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.db.models import Exists, F, OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.template import Context, Library
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from console import problems
from console.signin import sessions
from console.signin.models import TotpRequirement
from runner import delegations, people, prepared
from runner.delegations import Authority
from runner.errors import Forbidden, SignoffError
from runner.models import Call, Member, Run, Ticket

View = Callable[..., HttpResponseBase]
LINKED: dict[str, type[Ticket | Run | Call]] = {"ticket_id": Ticket, "run_id": Run, "call_id": Call}
register = Library()  # Django finds template tags by this name


class Request(HttpRequest):
    member: Member
    memberships: list[Member]
    authority: Authority
    htmx: HtmxDetails


def public(*methods: str) -> Callable[[View], View]:
    """Open a view to anyone, by these methods. A `SignoffError` from it is shown as a page."""

    def decorate(view: View) -> View:
        @wraps(view)
        def answered(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            vars(request)["can_be_opened"] = "GET" in methods  # for base.html
            try:
                return view(request, **kwargs)
            except SignoffError as error:
                return problems.respond(request, error)

        allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)
        return never_cache(require_http_methods(allowed)(answered))

    return decorate


def page(*methods: str, before_totp: bool = False) -> Callable[[View], View]:
    """Open a view to members who have passed every step of signing in. It sets `request.member`.

    `before_totp` also lets in someone who has yet to set up the second step that their tenant requires.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: Request, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return _redirect_to_step(request, "login")
            members = _memberships(request)
            device, answered = vars(members[0])["device"], sessions.device(request)
            if answered and answered != device:  # this may be the very device that was lost
                auth.logout(request)
                return _redirect_to_step(request, "login")
            if device and not answered:
                return _redirect_to_step(request, "login_code")
            request.memberships, request.member = members, _choose_member(request, members)
            request.authority = delegations.authority(request.member)
            others = [member for member in members if member != request.member]
            if request.method == "GET" and not request.htmx and (there := _other_tenant_of_link(others, kwargs)):
                return render(request, "signin/elsewhere.html", {"there": there})
            if vars(request.member)["requires_totp"] and not device and not before_totp:
                return _redirect_to_step(request, "set_up_totp")
            return view(request, **kwargs)

        return public(*methods)(guarded)

    return decorate


def _redirect_to_step(request: Request, step: str) -> HttpResponse:
    if not request.htmx:
        came_from = urlsplit(request.headers.get("Referer", "")).path or "/"
        return redirect_to_login(request.get_full_path() if request.method != "POST" else came_from, step)
    # htmx would follow a redirect and put the form inside a panel.
    return HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/", step).url)


@register.simple_tag(takes_context=True)
def csrf_token(context: Context) -> str:
    """Replaces Django's tag of this name, so that no form can forget to say which tenant it was opened in."""
    token = CsrfTokenNode().render(context)
    if member := getattr(context.get("request"), "member", None):
        return format_html('{}<input type="hidden" name="in_tenant" value="{}">', token, member.tenant.slug)
    return token


@prepared.query
def _membership_rows(user_id: int) -> QuerySet[Member]:
    """Once for each role."""
    device = Subquery(Authenticator.objects.filter(user=OuterRef("user_id"), type="totp").values("pk")[:1])
    required = Exists(TotpRequirement.objects.filter(tenant=OuterRef("tenant_id")))
    found = people.members().filter(user__pk=user_id).order_by("pk")
    return found.annotate(device=device, requires_totp=required, role=F("roles__name"))


def _memberships(request: HttpRequest) -> list[Member]:
    """The user's memberships, each with `device` and `requires_totp`. Read for every request, so that changes count."""
    by_role = groupby(_membership_rows(request.user.pk or 0), lambda member: member.pk)
    if members := [member for _, rows in by_role if (member := people.with_roles(list(rows)))]:
        return members
    raise Forbidden("You are not a member of any tenant. Ask an admin to add you.")


def _choose_member(request: HttpRequest, members: list[Member]) -> Member:
    """A form or a poll is for the tenant that its page was opened in, whatever other tabs have done since."""
    is_form = request.method == "POST"
    named = (request.POST.get("in_tenant") if is_form else None) or request.headers.get("Signoff-Tenant")
    if not named:
        if is_form and len(members) > 1:
            raise Forbidden("The form does not say which tenant it is for, so nothing was done. Reload the page.")
        return next((member for member in members if member.tenant_id == request.session.get("tenant")), members[0])
    member = membership_in(members, named)
    if is_form and len(members) > 1 and "HX-Request" not in request.headers:
        switch_tenant(request, member)  # or the page that follows would show the outcome under another tenant's name
    return member


def membership_in(members: list[Member], slug: str) -> Member:
    for member in members:
        if member.tenant.slug == slug:
            return member
    raise Forbidden("You are no longer a member of that tenant, so nothing was done.")


def switch_tenant(request: HttpRequest, member: Member) -> None:
    if request.session.get("tenant") != member.tenant_id:
        request.session["tenant"] = member.tenant_id


def _other_tenant_of_link(others: list[Member], ids: dict[str, Any]) -> Member | None:
    """The other membership that a link belongs to. No tenant but the person's own is looked in."""
    by_tenant = {member.tenant_id: member for member in others}
    for name in LINKED.keys() & ids.keys() if others else ():
        found = LINKED[name].objects.filter(pk=ids[name], tenant_id__in=by_tenant)
        for tenant_id in found.values_list("tenant_id", flat=True):
            return by_tenant[tenant_id]
    return None
