"""News from providers. A refund that has succeeded can fail weeks later, when no run is following it."""

import logging
from uuid import UUID

from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from runner import runs
from runner.models import Call
from runner.workflows.refund import settlements
from runner.workflows.refund.models import ProviderChoice
from runner.workflows.refund.payments import issue_refund
from runner.workflows.refund.providers.stripe import installation
from runner.workflows.refund.providers.stripe.refunds import Refund

logger = logging.getLogger("signoff.stripe")


@csrf_exempt
@require_POST
def from_stripe(request: HttpRequest, tenant: str) -> HttpResponse:
    choice = ProviderChoice.objects.filter(tenant__slug=tenant).exclude(webhook_secret_env="").first()
    if choice is None:
        return _unverified()
    try:
        installation.require_sdk()
        secret = installation.secret(choice.webhook_secret_env)
    except installation.NotSetUp as problem:
        logger.error("A Stripe event for %s cannot be verified. %s", tenant, problem)
        return _unverified()
    from runner.workflows.refund.providers.stripe import events

    try:
        event = events.verified(request.body, request.headers.get("Stripe-Signature", ""), secret)
        refund = event.refund()
    except ValueError:
        return _unverified()
    if refund and (call := _sender(choice.tenant_id, refund)):
        _record(call, refund, is_test_money=not event.livemode)
    return HttpResponse(status=204)  # for a refund that is not ours too, or Stripe would send it again for days


def _unverified() -> HttpResponse:
    """One answer for every cause, so that it does not show which tenants exist. Stripe will try again."""
    return JsonResponse({"error": "unverified", "message": "This is not a verified Stripe event."}, status=400)


def _sender(tenant_id: int, refund: Refund) -> Call | None:
    """The call is committed before it is sent, so it is there even if the event outruns Stripe's reply."""
    try:
        key = UUID(refund.key)
    except ValueError:
        return None
    return Call.objects.filter(pk=key, tenant_id=tenant_id, tool=issue_refund.name, attempts__gt=0).first()


@transaction.atomic
def _record(call: Call, refund: Refund, *, is_test_money: bool) -> None:
    receipt = refund.receipt()
    is_news = settlements.note(call.tenant_id, call.run_id, receipt, provider="stripe", is_test_money=is_test_money)
    if is_news and refund.has_failed:
        # Even if the run is still following it: its next look may be hours away, and it may be cancelled first.
        message = f"The customer has not been paid: {call.run.title}. {receipt.failure} Reference {refund.id}."
        runs.alert(call.run_id, "payment_failed", message)


urlpatterns = [path("stripe/<slug:tenant>", from_stripe, name="stripe_webhook")]
