"""Switching between one's tenants."""

from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from console.signin import sessions, tenancy
from console.signin.access import Request, page


@page("GET", "POST", before_totp=True)
def switch(request: Request) -> HttpResponse:
    if request.method != "POST":
        return render(request, "signin/tenants.html")
    tenancy.switch(request, tenancy.find(request.memberships, request.POST.get("to", "")))
    return HttpResponseRedirect(sessions.destination(request))
