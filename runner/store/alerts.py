"""Telling people."""

import logging

from runner.models import Alert, Run
from runner.store import clock

logger = logging.getLogger("signoff.alerts")


def alert(run: Run, kind: str, message: str) -> None:
    """Call it in the transaction that makes the news true."""
    Alert.objects.create(tenant_id=run.tenant_id, run=run, kind=kind, message=message, created_at=clock.now())
    logger.warning("Run %s needs a person (%s): %s", run.pk, kind, message)
