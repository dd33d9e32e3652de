"""How deliveries enter the outbox, and how those that nobody takes leave it."""

import json
import logging
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from console.run_webhooks.models import Delivery
from runner import attention
from runner.models import Event
from runner.models.run import UNFINISHED
from runner.store import alerts, clock
from runner.store.sql.queries import compiled

logger = logging.getLogger("signoff.webhooks")
BATCH = 200
PATIENCE = timedelta(days=1)
GIVEN_UP = "webhook_given_up"


def gather_due() -> bool:
    """Replace events with their deliveries in one commit. True if the batch was full."""
    if not settings.SIGNOFF_WEBHOOKS or not Event.objects.exists():  # a worker with no address leaves them to others
        return False
    with transaction.atomic():
        free = Event.objects.select_for_update(skip_locked=True, of=["self"]).select_related("run", "tenant")
        events, now = list(free.order_by("pk")[:BATCH]), clock.now()
        Delivery.objects.bulk_create(
            Delivery(
                run_id=event.run_id,
                address=address.fingerprint,
                message_id=f"msg_{event.pk.hex}",
                body=_body(event),
                created_at=now,
                due_at=now,
            )
            for event in events
            for address in settings.SIGNOFF_WEBHOOKS
            if address.hears_of(event.tenant.slug)
        )
        Event.objects.filter(pk__in=[event.pk for event in events]).delete()
    return len(events) == BATCH


def _body(event: Event) -> str:
    """It holds nothing that came from the run's input or state: the receiver reads those with its own token."""
    data = {
        "id": str(event.run_id),
        "tenant": event.tenant.slug,
        "graph": event.run.graph,
        "version": event.run.version,
        "status": event.status,
        "stop_reason": event.stop_reason,
        "sequence": event.epoch,
    }
    kind = "run.paused" if event.status in UNFINISHED else "run.ended"
    return json.dumps({"type": kind, "timestamp": event.created_at.isoformat(), "data": data})


def give_up_due() -> bool:
    """By age, so that it also ends what is owed to an address that no worker has any more."""
    now = clock.now()
    if not _first_due(now):
        return False
    old = Delivery.objects.filter(created_at__lte=now - PATIENCE, due_at__lte=now)
    found = list(old.values_list("pk", flat=True)[:BATCH])
    for pk in found:
        with transaction.atomic():
            if delivery := old.select_for_update(skip_locked=True).filter(pk=pk).first():
                _tell_operators(delivery)
                delivery.delete()
    return len(found) == BATCH


@compiled
def _first_due(now: datetime) -> "QuerySet[Delivery, Any]":
    return Delivery.objects.filter(due_at__lte=now).values_list("due_at")[:1]


def _tell_operators(delivery: Delivery) -> None:
    """One open alert for each address, since a dead one loses every run's news."""
    run, cause = delivery.run, delivery.error or "No worker got an answer from it, or none has that address."
    names = {address.fingerprint: address.name for address in settings.SIGNOFF_WEBHOOKS}
    name = names.get(delivery.address, f"a former address of {delivery.address.partition(' ')[0]}")
    opening = f"A webhook to {name} was given up after a day."
    logger.warning("%s It was %s, of run %s. %s", opening, delivery.message_id, run.pk, cause)
    if not attention.open_alerts(run.tenant_id).filter(kind=GIVEN_UP, message__startswith=opening).exists():
        advice = "Its receiver may have missed later runs too, and must catch up through the API."
        alerts.alert(run, GIVEN_UP, f"{opening} {cause} {advice}")
