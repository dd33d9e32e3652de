"""The Account page, where each member looks after their own password and tokens."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console import problems
from console.pages.access import Request, page
from console.staff import accounts, tokens
from runner.errors import Conflict, Invalid, SignoffError


@page("GET")
def show(request: Request) -> HttpResponse:
    return _render(request)


@page("POST")
def change_password(request: Request) -> HttpResponse:
    current, new, again = (request.POST.get(field, "") for field in ("current", "new", "again"))
    if new != again:
        return _render(request, "password", Invalid("The two new passwords differ."))
    try:
        accounts.change_password(request.member, current, new)
    except Invalid as error:
        return _render(request, "password", error)
    update_session_auth_hash(request, request.member.user)
    messages.success(request, "Your password is changed, and you are signed out everywhere else.")
    return redirect("account")


@page("POST")
def issue_token(request: Request) -> HttpResponse:
    try:
        secret = tokens.issue(request.member, request.POST.get("name", ""), by=request.member)
    except (Invalid, Conflict) as error:
        return _render(request, "token", error)
    return _render(request, secret=secret)


@page("POST")
def revoke_token(request: Request) -> HttpResponse:
    tokens.revoke(request.member, tokens.number(request.POST.get("token", "")), by=request.member)
    messages.success(request, "The token is revoked.")
    return redirect("account")


def _render(request: Request, form: str = "", error: SignoffError | None = None, secret: str = "") -> HttpResponse:
    context = {
        "person": request.member,
        "tokens": tokens.listed(request.member),
        "may_issue": True,
        "secret": secret,
        "errors": {form: error},
        "shortest": accounts.SHORTEST_PASSWORD,
    }
    return render(request, "staff/account.html", context, status=problems.status_of(error) if error else 200)
