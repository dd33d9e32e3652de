"""The chore that follows the trace table and exports what is new. The engine knows nothing of it.

The bookmark moves only once the receiver has taken a batch. If that answer is lost, the batch is sent again.
"""

import logging
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet

from console.monitoring.models import Bookmark
from console.monitoring.spans import gaps
from console.monitoring.spans.gaps import Gap
from runner.models import TraceEntry
from runner.store import clock

logger = logging.getLogger("signoff.spans")
BATCH = 400
MOST_GAPS = 400  # with more, the export waits for some to close
TIME_TO_SEND = timedelta(minutes=1)
LONGEST_WAIT_SECONDS = 60


def export_due() -> bool:
    """True if the batch was full."""
    if not settings.SIGNOFF_OTLP_ENDPOINT:
        return False
    from console.monitoring.spans import sending

    mark, _ = Bookmark.objects.get_or_create(pk=1)
    if (mark.due_at and mark.due_at > clock.now()) or not (mark.gaps or unsent(mark).exists()):
        return False
    if not _move(mark, due_at=clock.now() + TIME_TO_SEND):
        return False
    size = max(BATCH >> mark.failures, 1)  # the receiver may have refused the batch for its size
    is_sent = False
    try:
        entries, position, watched = _next_batch(mark, size)
        is_sent = sending.send(entries)
    finally:
        if is_sent:
            _move(mark, position=position, gaps=[list(gap) for gap in watched], due_at=None, failures=0)
        else:
            wait = min(2 ** min(mark.failures, 10), LONGEST_WAIT_SECONDS)
            logger.warning("Spans could not be exported. They are kept, and will be tried again in %s s.", wait)
            _move(mark, due_at=clock.now() + timedelta(seconds=wait), failures=mark.failures + 1)
    return is_sent and len(entries) >= size


def unsent(mark: Bookmark) -> QuerySet[TraceEntry]:
    """Apart from any that have just filled a gap."""
    return TraceEntry.objects.filter(pk__gt=mark.position).order_by("pk")


def _next_batch(mark: Bookmark, size: int) -> tuple[list[TraceEntry], int, list[Gap]]:
    """The entries to send, and the bookmark's position and gaps once they are sent."""
    known = [Gap(*gap) for gap in mark.gaps]
    watched = gaps.still_open(known)
    late = list(TraceEntry.objects.filter(gaps.inside(known)).order_by("pk")[:size])
    # A full batch may have left entries behind, even in a gap that has closed.
    watched = list(gaps.without(known if len(late) == size else watched, [entry.pk for entry in late]))
    new = list(unsent(mark)[: size - len(late)]) if len(watched) < MOST_GAPS else []
    watched += gaps.opened(mark.position, [entry.pk for entry in new])
    return late + new, new[-1].pk if new else mark.position, watched


def _move(mark: Bookmark, **columns: object) -> bool:
    """False if another worker has had a turn since this one read the bookmark."""
    if not Bookmark.objects.filter(pk=mark.pk, turn=mark.turn).update(turn=mark.turn + 1, **columns):
        return False
    mark.turn += 1
    return True
