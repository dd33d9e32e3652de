"""The second step of signing in."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from console.signin import lockout, logins, sessions, totp
from console.signin.access import public


@public("GET", "POST")
def ask(request: HttpRequest) -> HttpResponse:
    user, destination = request.user, sessions.destination(request)
    if not isinstance(user, User):
        return redirect_to_login(destination)
    if totp.device_of(user) is None or sessions.answered(request):
        return HttpResponseRedirect(destination)
    if request.method != "POST":
        return render(request, "signin/code.html", {"next": destination})
    with transaction.atomic():
        logins.lock(user)  # or guesses sent together would all be tried before any was counted
        device, before = totp.device_of(user), totp.codes_left(user)
        is_right = lockout.attempt(
            request, user, lockout.CODE, lambda: totp.accepts(user, request.POST.get("code", ""))
        )
    if not is_right:
        return render(request, "signin/code.html", {"next": destination, "error": totp.WRONG_CODE}, status=422)
    sessions.answer(request, device)
    sessions.begin(request)
    if (left := totp.codes_left(user)) < before:
        advice = "If you have lost your device, set up another on your Account page."
        messages.warning(request, f"That recovery code is used up, and you have {left} left. {advice}")
    return HttpResponseRedirect(destination)
