"""Sending deliveries. One whose outcome is lost is sent again, under the same id.

Each address has its own few places for requests, so one that hangs holds up no other. The requests wait in threads
that never touch the database, and no lock is held meanwhile.
"""

import logging
import random
from collections import defaultdict
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import timedelta

from django.conf import settings

from console.run_webhooks import outbox, posting
from console.run_webhooks.addresses import Address
from console.run_webhooks.models import Delivery
from runner.store import clock

logger = logging.getLogger("signoff.webhooks")
PLACES = 8
LONGEST_TURN_SECONDS = 0.4
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=5), timedelta(hours=1)


class Sender:
    """One worker's requests. Only one thread may use it."""

    def __init__(self) -> None:
        self.under_way: dict[Future[str], tuple[Address, Delivery]] = {}
        # Not the engine's threads: whoever starts one of those joins the pool of connections that runs share.
        self.places: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(PLACES, "signoff-webhook"))

    def send_due(self) -> bool:
        """True if there is more to do at once."""
        more = outbox.gather_due() | outbox.give_up_due()
        if settings.SIGNOFF_WEBHOOKS and Delivery.objects.exists():
            for address in settings.SIGNOFF_WEBHOOKS:
                self._fill_places(address)
        answered = wait(self.under_way, LONGEST_TURN_SECONDS, FIRST_COMPLETED).done if self.under_way else set()
        for request in answered:
            _record(*self.under_way.pop(request), request.result())
        return more or bool(answered or self.under_way)

    def _fill_places(self, address: Address) -> None:
        free = PLACES - sum(taken == address for taken, _ in self.under_way.values())
        seconds = settings.SIGNOFF_WEBHOOKS_TIMEOUT_SECONDS
        due = Delivery.objects.filter(address=address.fingerprint, due_at__lte=clock.now()).order_by("due_at")
        for delivery in due[:free]:
            if claim(delivery, timedelta(seconds=seconds) + clock.lease()):
                places = self.places[address.fingerprint]
                request = places.submit(posting.post, address, delivery.message_id, delivery.body, seconds)
                self.under_way[request] = address, delivery


def claim(delivery: Delivery, span: timedelta) -> bool:
    """False if another worker has made an attempt since the delivery was read."""
    unchanged = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts)
    delivery.attempts += 1
    return bool(unchanged.update(attempts=delivery.attempts, due_at=clock.now() + span))


def _record(address: Address, delivery: Delivery, error: str) -> None:
    row = Delivery.objects.filter(pk=delivery.pk)
    if not error:
        row.delete()
        return
    logger.warning("Could not send the webhook %s to %s. %s", delivery.message_id, address.name, error)
    pause = min(FIRST_WAIT * 2 ** min(delivery.attempts - 1, 20), LONGEST_WAIT) * random.uniform(0.8, 1)
    row.filter(attempts=delivery.attempts).update(due_at=clock.now() + pause, error=error)


send_due = Sender().send_due
