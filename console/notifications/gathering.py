"""Turning notices into letters: one for each reader, however many things have happened."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Count, Max, Min, Q, QuerySet

from console.notifications import chat, digests
from console.notifications.models import Letter
from runner import people
from runner.models import Notice, Tenant
from runner.models.notice import NoticeKind
from runner.store import clock
from runner.store.sql.locks import Locks
from runner.store.sql.queries import compiled

QUIET = timedelta(seconds=5)  # a burst is over when nothing more has come for this long
LONGEST_BURST = timedelta(minutes=10)
KEPT = timedelta(days=7)
PRESSING = [NoticeKind.ALERT, NoticeKind.ESCALATED]
# By tenant, between those who write letters and those who erase them. An erasure takes it after its runs and before
# the audit chain. A writer never waits for it.
DESKS = Locks(b"lett")


def gather_due() -> bool:
    now, gap = clock.now(), timedelta(seconds=settings.SIGNOFF_DIGEST_SECONDS)
    for tenant_id, first, last, pressing in _waiting():
        is_settled = last <= now - min(QUIET, gap) or first <= now - LONGEST_BURST
        if is_settled and not _written_since(tenant_id, now - (gap / 5 if pressing else gap)):
            _gather(tenant_id)
    return False


@compiled
def _waiting() -> "QuerySet[Notice, Any]":
    return Notice.objects.values_list("tenant_id").annotate(
        first=Min("created_at"), last=Max("created_at"), pressing=Count("pk", filter=Q(kind__in=PRESSING))
    )


@compiled
def _written_since(tenant_id: int, moment: datetime) -> "QuerySet[Letter, Any]":
    return Letter.objects.filter(tenant_id=tenant_id, created_at__gt=moment).values_list("created_at")[:1]


@transaction.atomic
def _gather(tenant_id: int) -> None:
    """The letters replace the notices in one commit, so that none is lost and none told twice."""
    tenant = Tenant.objects.select_for_update(no_key=True, skip_locked=True).filter(pk=tenant_id).first()
    if tenant is None or not DESKS.take_if_free(tenant_id):
        return
    # Marked first, since a notice that commits meanwhile must not be deleted unread.
    if not Notice.objects.filter(tenant=tenant).update(is_taken=True):
        return
    taken, now = Notice.objects.filter(tenant=tenant, is_taken=True), clock.now()
    readers = people.members().filter(tenant=tenant).exclude(user__email="").prefetch_related("roles")
    written = [(False, member.user.email, digests.for_member(member, taken)) for member in readers]
    if channels := chat.channels(tenant.slug):
        shared = digests.for_channel(tenant, taken)
        written += [(True, fingerprint, shared) for fingerprint in channels]
    Letter.objects.bulk_create(
        Letter(tenant=tenant, is_chat=is_chat, address=address, created_at=now, due_at=now, **digest._asdict())
        for is_chat, address, digest in written
        if digest
    )
    taken.delete()
    Letter.objects.filter(tenant=tenant, created_at__lt=now - KEPT).delete()
