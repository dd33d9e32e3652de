"""Telling people: of news about a run, and of an effect whose outcome nobody knows."""

import logging
from collections.abc import Collection

from django.db.models import QuerySet

from runner.masking import history, logs, secrets
from runner.models import Alert, Call, Notice, Run
from runner.models.call import CallStatus
from runner.models.fields import storable
from runner.models.notice import NoticeKind
from runner.store import clock, trace

logger = logging.getLogger("signoff.alerts")


def alert(run: Run, kind: str, message: str, *, for_signers: bool = False, for_role: str = "") -> None:
    """Call it in the transaction that makes the news true. The message is mailed and logged, so it is kept masked."""
    message = storable(logs.masked(run.pk, history.mask_of(run).text(secrets.hide(message))))
    common = {"tenant_id": run.tenant_id, "created_at": clock.now()}
    made = Alert.objects.create(
        run=run, kind=kind, message=message, for_signers=for_signers, for_role=for_role, **common
    )
    Notice.objects.create(kind=NoticeKind.ALERT, alert=made, **common)
    logger.warning("Run %s needs a person (%s): %s", run.pk, kind, message)


def declare_in_doubt(run: Run, call: Call) -> None:
    """The sweeper goes on looking it up, but only a person's answer can have it sent again."""
    call.status, call.due_at, call.setbacks = CallStatus.IN_DOUBT, clock.now(), 0
    call.save(update_fields=["status", "due_at", "setbacks"])
    trace.record(run, "interrupt", "in_doubt", call=call.key, tool=call.tool, error=call.error)
    alert(run, "in_doubt", f"Nobody knows whether `{call.tool}` happened. Its key is {call.key}.")


def declare_all_in_doubt(run: Run, *, but: Collection[Call] = ()) -> None:
    """The run has stopped, so no node will find out what became of the calls that it had under way."""
    for call in _under_way(run):
        if call not in but:
            declare_in_doubt(run, call)


def leave_for_resume(run: Run) -> list[Call]:
    """The calls under way whose keys still hold. The node can settle those itself once the held run goes on."""
    calls = list(_under_way(run).filter(resend_until__gt=clock.now()))
    Call.objects.filter(pk__in=[call.pk for call in calls]).update(status=CallStatus.UNKNOWN)
    return calls


def _under_way(run: Run) -> QuerySet[Call]:
    return run.calls.filter(step=run.step, status__in=[CallStatus.SENDING, CallStatus.UNKNOWN])
