"""Sending letters. One whose outcome is lost is sent again: hearing twice is better than not hearing."""

import logging
from datetime import datetime, timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import QuerySet

from console.notifications import chat
from console.notifications.models import Letter
from runner.masking import secrets
from runner.store import clock
from runner.store.sql.queries import compiled

logger = logging.getLogger("signoff.notifications")
BATCH = 20
MOST_ATTEMPTS = 30  # about a day
TIME_TO_SEND = timedelta(minutes=2)
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=15), timedelta(hours=1)


def send_due() -> bool:
    """True if the batch was full."""
    due = _due(clock.now())
    for letter in due:
        unchanged = Letter.objects.filter(pk=letter.pk, attempts=letter.attempts)
        if unchanged.update(attempts=letter.attempts + 1, due_at=clock.now() + TIME_TO_SEND):
            letter.refresh_from_db(fields=["body"])  # an erasure may have changed it while the others were sent
            _attempt(letter)
    return len(due) == BATCH


@compiled
def _due(now: datetime) -> QuerySet[Letter]:
    return Letter.objects.filter(due_at__lte=now).select_related("tenant").order_by("due_at")[:BATCH]


def _attempt(letter: Letter) -> None:
    row = Letter.objects.filter(pk=letter.pk)
    try:
        _send(letter)
    except Exception as error:
        is_last = letter.attempts + 1 >= MOST_ATTEMPTS
        logger.warning("Could not send to %s%s: %s", letter.address, ", and gave up" if is_last else "", error)
        wait = min(FIRST_WAIT * 2**letter.attempts, LONGEST_WAIT)
        row.update(due_at=None if is_last else clock.now() + wait, error=secrets.hide(str(error)))
    else:
        row.update(due_at=None, sent_at=clock.now(), error="")


def _send(letter: Letter) -> None:
    if letter.is_chat:
        chat.post(letter.tenant.slug, letter.address, letter.subject, letter.body)
        return
    domain = settings.DEFAULT_FROM_EMAIL.rpartition("@")[2].rstrip(">")
    headers = {"Message-ID": f"<{letter.pk}@{domain}>", "Auto-Submitted": "auto-generated"}
    EmailMessage(letter.subject, letter.body, to=[letter.address], headers=headers).send()
