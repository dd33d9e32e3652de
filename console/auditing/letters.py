"""Notifications quote customers' names and alerts, and are kept for some days after they are sent."""

from django.urls import reverse

from console.notifications import digests, gathering
from console.notifications.models import Letter
from runner.models import Run


def forget(run: Run) -> None:
    """Each letter sent since this run began loses its text. One that is still to be sent loses what it says of it."""
    # It waits for letters that are being written. Any later ones will find the run erased.
    gathering.DESKS.take(run.tenant_id)
    since = Letter.objects.filter(tenant_id=run.tenant_id, created_at__gte=run.created_at)
    paths = [reverse("run", args=[run.pk]), *(reverse("ticket", args=[ticket.pk]) for ticket in run.tickets.all())]
    for path in paths:
        for letter in since.filter(due_at__isnull=False, body__contains=path):
            letter.body = digests.without(letter.body, path)
            letter.save(update_fields=["body"])
    since.filter(due_at=None).exclude(body="").update(body="")
