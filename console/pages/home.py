"""Where each member's work starts."""

from django.http import HttpResponse
from django.shortcuts import redirect

from console.signin.access import Request, page


@page("GET")
def show(request: Request) -> HttpResponse:
    if request.authority.roles:
        return redirect("inbox")
    return redirect("attention" if "operator" in request.member.role_names else "runs")
