"""What a letter says. It is plain text, and its links only open pages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q, QuerySet
from django.urls import reverse

from console.templatetags.signoff import title_of
from runner import delegations
from runner.models import Alert, Member, Notice, Signature, Tenant, Ticket
from runner.models.notice import NoticeKind
from runner.models.ticket import TicketStatus
from runner.store import clock
from runner.tickets import eligibility

MOST_LISTED = 10
HEADINGS = {  # for one, and for several
    NoticeKind.ALERT: ("1 problem needs attention", "{:,} problems need attention"),
    NoticeKind.ESCALATED: ("1 request was escalated", "{:,} requests were escalated"),
    NoticeKind.EXPIRING: ("1 request is about to expire", "{:,} requests are about to expire"),
    NoticeKind.OPENED: ("1 new request is waiting", "{:,} new requests are waiting"),
}


class Digest(NamedTuple):
    subject: str
    body: str


@dataclass(frozen=True)
class Section:
    kind: NoticeKind
    count: int
    items: list[tuple[str, str]]  # words, and the path that they link to

    @property
    def heading(self) -> str:
        return HEADINGS[self.kind][self.count > 1].format(self.count)


def for_member(member: Member, notices: QuerySet[Notice]) -> Digest | None:
    who = delegations.authority(member)
    # A claim lapses, and a notice is told only once.
    mine = _open(member.tenant_id).filter(eligibility.awaits(who, despite_claims=True))
    alerts = Alert.objects.filter(pk__in=notices.values("alert_id")).select_related("run")
    signed = Signature.objects.filter(Q(member=member) | Q(principal=member), decision="approve", void="")
    if "operator" not in member.role_names:
        alerts = alerts.filter(for_signers=True, run_id__in=signed.values("ticket__run_id"))

    def link(alert: Alert) -> str:
        signature = signed.filter(ticket__run_id=alert.run_id).last()
        if signature and not member.oversees:
            return reverse("ticket", args=[signature.ticket_id])
        return reverse("run", args=[alert.run_id])

    problems = [(f"{alert.run.title}: {alert.message}", link(alert)) for alert in alerts[:MOST_LISTED]]
    sections = [
        Section(NoticeKind.ALERT, alerts.count(), problems),
        _tickets(NoticeKind.ESCALATED, mine.filter(escalate_to__in=who.roles), notices, title_of),
        _tickets(NoticeKind.EXPIRING, mine, notices, title_of),
        _tickets(NoticeKind.OPENED, mine, notices, title_of),
    ]
    return _written(member.tenant, sections)


def for_channel(tenant: Tenant, notices: QuerySet[Notice]) -> Digest | None:
    """Anyone may be in a channel, and chat services give meaning to markup, so it holds nobody's name or text."""
    alerts = Alert.objects.filter(pk__in=notices.values("alert_id"))
    problems = [(alert.kind.replace("_", " "), reverse("run", args=[alert.run_id])) for alert in alerts[:MOST_LISTED]]
    sections = [
        _tickets(kind, _open(tenant.pk), notices, lambda ticket: f"For {eligibility.spoken(ticket.role)}")
        for kind in (NoticeKind.ESCALATED, NoticeKind.EXPIRING, NoticeKind.OPENED)
    ]
    return _written(tenant, [Section(NoticeKind.ALERT, alerts.count(), problems), *sections])


def without(body: str, path: str) -> str:
    """A letter's text, less the words of each item that links to `path`."""
    return re.sub(rf"(?m)^- .*(?=\n  .*{re.escape(path)}$)", "- Erased", body)


def _open(tenant_id: int) -> QuerySet[Ticket]:
    return Ticket.objects.filter(tenant_id=tenant_id, status=TicketStatus.OPEN, expires_at__gt=clock.now())


def _tickets(
    kind: NoticeKind, among: QuerySet[Ticket], notices: QuerySet[Notice], words: Callable[[Ticket], str]
) -> Section:
    tickets = among.filter(pk__in=notices.filter(kind=kind).values("ticket_id")).defer("facts").order_by("expires_at")
    items = [
        (f"{words(ticket)}, by {ticket.expires_at:%d %b %H:%M} UTC", reverse("ticket", args=[ticket.pk]))
        for ticket in tickets[:MOST_LISTED]
    ]
    return Section(kind, tickets.count() if items else 0, items)


def _written(tenant: Tenant, sections: Sequence[Section]) -> Digest | None:
    told = [section for section in sections if section.count]
    lines = []
    for section in told:
        lines += [f"{section.heading}:", ""]
        # On one line, so that a customer's text cannot pass for a line of ours.
        lines += [f"- {' '.join(words.split())[:300]}\n  {settings.SIGNOFF_URL}{path}" for words, path in section.items]
        lines += [f"- and {section.count - len(section.items):,} more", ""] if section.count > MOST_LISTED else [""]
    lines.append(f"Open Signoff: {settings.SIGNOFF_URL}/")
    return Digest(f"[{tenant}] {', '.join(section.heading for section in told)}", "\n".join(lines)) if told else None
