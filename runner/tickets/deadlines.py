"""What time does to an open ticket: escalation, a reminder, and expiry. None of them ever approves."""

from datetime import datetime, timedelta

from runner.models import Notice, Ticket
from runner.models.notice import NoticeKind
from runner.models.ticket import TicketStatus
from runner.store import clock, trace
from runner.store.sql import batch, rows
from runner.tickets import closing

LONGEST_WARNING = timedelta(hours=4)


def schedule(ticket: Ticket) -> None:
    """Set `due_at` to the next of these."""
    escalation = None if ticket.escalated_at else ticket.escalate_at
    reminder = None if ticket.is_reminded else _reminder_at(ticket)
    ticket.due_at = min(filter(None, [ticket.expires_at, escalation, reminder]))


def act(ticket: Ticket) -> None:
    """Do what is due. The caller holds the run's lock."""
    now = clock.now()
    if now >= ticket.expires_at:
        closing.close(ticket, TicketStatus.EXPIRED)
        return
    if ticket.escalate_at and not ticket.escalated_at and now >= ticket.escalate_at:
        widen(ticket)
    if not ticket.is_reminded and now >= _reminder_at(ticket):
        ticket.is_reminded = True
        announce(ticket, NoticeKind.EXPIRING)
    schedule(ticket)
    ticket.save()


def widen(ticket: Ticket, **detail: str) -> None:
    """From now on the ticket's `escalate_to` role sees it and may sign it. The caller saves it."""
    ticket.escalated_at = ticket.escalated_at or clock.now()
    trace.record(ticket.run, "policy", ticket.tool, verdict="escalated", role=ticket.escalate_to, **detail)
    announce(ticket, NoticeKind.ESCALATED)


def announce(ticket: Ticket, kind: str) -> None:
    batch.save(rows.new(Notice, tenant_id=ticket.tenant_id, kind=kind, ticket=ticket, created_at=clock.now()))


def _reminder_at(ticket: Ticket) -> datetime:
    return ticket.expires_at - min((ticket.expires_at - ticket.created_at) / 4, LONGEST_WARNING)
