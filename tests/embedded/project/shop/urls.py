"""A real project would take the person from its session."""

from accounts.models import Account
from django.http import JsonResponse
from django.urls import path

from runner import runs, tickets
from runner.errors import Forbidden


def start(request):
    user = Account.objects.get(email=request.POST["as"])
    run = runs.start("payout", {"amount": request.POST["amount"]}, tenant="shop", by=user)
    if "fail" in request.POST:
        raise RuntimeError("The rest of the request failed.")
    return JsonResponse({"run": run.pk})


def approve(request, ticket_id):
    try:
        ticket = tickets.decide(
            ticket_id, by=request.POST["as"], decision="approve", resume_token=request.POST["token"]
        )
    except Forbidden as refusal:
        return JsonResponse({"message": str(refusal)}, status=403)
    return JsonResponse({"by": ticket.decided_by.name})


urlpatterns = [path("payouts", start), path("tickets/<uuid:ticket_id>", approve)]
