"""Asking a tool's rule about an action."""

import hashlib
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Q, QuerySet

from runner.graph import actions
from runner.graph.actions import Action, Related
from runner.graph.rules import Allow, Rule, Verdict
from runner.graph.tools import Tool
from runner.models import Call, Run, Ticket, TraceEntry
from runner.models.call import UNSETTLED, CallStatus, Kind
from runner.models.fields import storable
from runner.models.run import Status
from runner.models.ticket import TicketStatus
from runner.store import trace
from runner.store.sql.queries import compiled

UNSPENT = Q(status=TicketStatus.APPROVED, spent_by__isnull=True, void="")


def evaluate(run: Run, call: Call, action: Action[Any], *, approval: Ticket | None = None) -> Verdict:
    """The rule's verdict, which stays true until the caller's transaction ends. The run must be locked."""
    lock_scopes(run, [action])
    # A savepoint, so that a rule's failed query does not take the caller's work with it.
    with transaction.atomic() if callable(action.tool.approval) else nullcontext():
        return action.tool.verdict(handle(run, call, action, approval=approval), action)


def handle(run: Run, call: Call, action: Action[Any], *, approval: Ticket | None = None) -> actions.Call:
    """What a tool's functions are given as `call`."""
    return actions.Call(
        key=call.key,
        run_id=run.pk,
        tenant=run.tenant.slug,
        attempt=max(call.attempts, 1),
        related=lambda: _related(call, action.tool, action.tool.scope_of(action), approval),
    )


def entry(run: Run, action: Action[Any], verdict: Verdict, when: str, **detail: Any) -> TraceEntry:
    if isinstance(verdict, Rule):
        detail |= {"verdict": "sign_off", "role": verdict.role, "signers": verdict.signers}
        detail |= {"including": verdict.including}
    else:
        detail |= {"verdict": "allow" if isinstance(verdict, Allow) else "deny"}
    version = str(verdict.version)
    return trace.entry(run, "policy", action.tool.name, when=when, reason=verdict.reason, version=version, **detail)


def lock_scopes(run: Run, wanted: Iterable[Action[Any]]) -> None:
    """Two runs that ask about one order take turns. On SQLite, every transaction already has the whole database.

    Several are locked in one fixed order, or two runs could each hold the scope that the other waits for.
    """
    names = {ascii((run.tenant_id, one.tool.name, scope)) for one in wanted if (scope := one.tool.scope_of(one))}
    for name in sorted(names) if connection.vendor == "postgresql" else ():
        number = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [number])


def _related(call: Call, tool: Tool[..., Any], scope: str, approval: Ticket | None) -> list[Related]:
    if not scope:
        return []
    same = (call.tenant_id, tool.name, storable(scope), call.pk)
    # An action is its ticket until it is first sent, and its call from then on. The tickets are read first,
    # so that a reader who holds no lock may count an action twice but cannot miss it.
    related = [
        Related("pending", tool.signature.load(ticket.args), ticket.run_id, str(ticket.call_id))
        for ticket in _unsent(*same)
        if ticket != approval
    ]
    for other in _sent(*same):
        args = tool.signature.load(other.args)
        if other.status == CallStatus.DONE:
            related.append(Related("performed", args, other.run_id, other.key))
        else:
            related.append(
                Related("unknown" if other.status in UNSETTLED else "pending", args, other.run_id, other.key)
            )
    return related


@compiled
def _unsent(tenant_id: int, tool: str, scope: str, but_call: UUID) -> QuerySet[Ticket]:
    live = Ticket.objects.filter(_same(tenant_id, tool, scope), Q(status=TicketStatus.OPEN) | UNSPENT)
    return live.exclude(call_id=but_call).exclude(run__status__in=[Status.DONE, Status.CANCELLED]).order_by("id")


@compiled
def _sent(tenant_id: int, tool: str, scope: str, but_call: UUID) -> QuerySet[Call]:
    sent = Call.objects.filter(_same(tenant_id, tool, scope), kind=Kind.EFFECT, attempts__gt=0).exclude(pk=but_call)
    return sent.filter(status__in=[CallStatus.DONE, CallStatus.PENDING, *UNSETTLED]).order_by("created_at")


def _same(tenant_id: int, tool: str, scope: str) -> Q:
    return Q(tenant_id=tenant_id, tool=tool, scope=scope) & ~Q(scope="")  # as the partial indexes are written
