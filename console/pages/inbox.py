from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render

from console.pages.access import Request, page
from runner import people
from runner.models.ticket import TicketStatus
from runner.store import clock

PAGE_SIZE = 50


@page("GET")
def show(request: Request) -> HttpResponse:
    waiting = people.visible_tickets(request.member).filter(status=TicketStatus.OPEN, expires_at__gt=clock.now())
    rows = waiting.order_by("expires_at", "id").prefetch_related("signatures")
    context = {"page": Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))}
    return render(request, "inbox/_list.html" if request.htmx else "inbox/page.html", context)
