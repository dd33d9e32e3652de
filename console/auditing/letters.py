"""Notifications quote customers' names and alerts, and are kept for some days after they are sent."""

from console.notifications.models import Letter
from runner.models import Run


def forget(run: Run) -> None:
    """A letter does not record which runs it speaks of, so each one sent since this run began loses its text."""
    sent = Letter.objects.filter(tenant_id=run.tenant_id, created_at__gte=run.created_at, due_at=None)
    sent.exclude(body="").update(body="")
