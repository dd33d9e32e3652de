"""Telling people."""

import logging

from runner.masking import history, logs, secrets
from runner.models import Alert, Notice, Run
from runner.models.fields import storable
from runner.models.notice import NoticeKind
from runner.store import clock

logger = logging.getLogger("signoff.alerts")


def alert(run: Run, kind: str, message: str, *, for_signers: bool = False) -> None:
    """Call it in the transaction that makes the news true. The message is mailed and logged, so it is kept masked."""
    message = storable(logs.masked(run.pk, history.mask_of(run).text(secrets.hide(message))))
    common = {"tenant_id": run.tenant_id, "created_at": clock.now()}
    made = Alert.objects.create(run=run, kind=kind, message=message, for_signers=for_signers, **common)
    Notice.objects.create(kind=NoticeKind.ALERT, alert=made, **common)
    logger.warning("Run %s needs a person (%s): %s", run.pk, kind, message)
