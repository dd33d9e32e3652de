"""Orders and refunds, for tests that use the cast and drive the engine in their own process."""

from datetime import timedelta
from decimal import Decimal

from django.utils import timezone

from runner import engine, people, runs, sweeper, tickets
from runner.models import Run
from runner.workflows.refund import orders
from runner.workflows.refund.models import SandboxRefund


def order_row(number="1001", amount="200.00", currency="GBP", *, days_ago=3, **more):
    paid_at = timezone.now() - timedelta(days=days_ago)
    fields = {"order": number, "customer": "Maya Okafor", "paid_at": paid_at, "amount": amount, "currency": currency}
    return orders.OrderRow(**fields | more)


def add_order(*first, tenant="shop", **more):
    assert not orders.save(people.find_tenant(tenant).pk, [order_row(*first, **more)])


def drain():
    """Do what workers would."""
    while sweeper.sweep() or Run.objects.filter(status="queued").exists():
        for run_id in Run.objects.filter(status="queued").order_by("moved_at").values_list("pk", flat=True):
            engine.advance(run_id)


def ask(amount="64.50", order="1001", currency="GBP", reason="It arrived broken.", *, by="rosa", **options):
    """Start a refund, and take it as far as it goes."""
    request = {"order": order, "amount": amount, "currency": currency, "reason": reason}
    run = runs.start("refund", request, **{"tenant": "shop", "by": by, **options})
    drain()
    return fresh(run)


def open_ticket(run):
    return run.tickets.get(status="open")


def decide(run, by="fiona", decision="approve", **more):
    """Answer the run's open ticket, and take the run as far as it goes."""
    ticket = open_ticket(run)
    tickets.decide(ticket.pk, by=by, decision=decision, resume_token=ticket.resume_token, **more)
    drain()
    return fresh(run)


def fresh(row):
    row.refresh_from_db()
    return row


def paid():
    """The amounts in the sandbox provider's own ledger, for two-place currencies."""
    return [Decimal(line.units).scaleb(-2) for line in SandboxRefund.objects.order_by("id")]
