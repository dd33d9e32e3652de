"""The runner's hot reads, each by name. They are compiled once, and prepared on PostgreSQL.

Calling one gives a list of its rows. Anything that is not read for every run or every sweep uses plain Django.
"""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from runner.graph.encoding import Json
from runner.models import (
    AuditEntry,
    Backlog,
    Call,
    ChildNotice,
    Delegation,
    Member,
    Recheck,
    Run,
    Schedule,
    Signature,
    Tenant,
    Ticket,
    TraceEntry,
)
from runner.models.call import UNSETTLED, CallStatus, Kind
from runner.models.run import HOLDS_FOR_A_WORKER, Status
from runner.models.ticket import TicketStatus
from runner.store import checkpoints, journal, locks
from runner.store.sql import statements
from runner.store.sql.compiler import compiled as compiled
from runner.store.sql.compiler import together
from runner.store.sql.statements import Statement

BATCH = 100  # of runs, for the sweeper and the scheduler
MOST_RECHECKED = 50  # in one scope, for each change there, or a crowded scope would cost the square of its size
_LANES = Statement(
    f"SELECT run.id, tenant.slug, run.backlog FROM {Run._meta.db_table} run "
    f"JOIN {Tenant._meta.db_table} tenant ON tenant.id = run.tenant_id WHERE run.id = ANY($1::uuid[])"
)
_UNSPENT = Q(status=TicketStatus.APPROVED, spent_by__isnull=True, void="")


def active_members() -> QuerySet[Member]:
    active = Member.objects.filter(active=True).select_related("user", "tenant")
    can_be_disabled = any(field.name == "is_active" for field in get_user_model()._meta.fields)
    return active.filter(user__is_active=True) if can_be_disabled else active


def members_by_role(tenant_id: int) -> QuerySet[Member]:
    """A tenant's active members, once for each role, whose name is the row's `role`."""
    return active_members().filter(tenant_id=tenant_id).annotate(role=F("roles__name"))


@compiled
def tenant_by_slug(slug: str) -> QuerySet[Tenant]:
    return Tenant.objects.filter(slug=slug)


@compiled
def member_by_name(tenant_id: int, name: str) -> QuerySet[Member]:
    return members_by_role(tenant_id).filter(**{f"user__{get_user_model().USERNAME_FIELD}": name})


@compiled
def member_by_id(member_id: int) -> QuerySet[Member]:
    return active_members().filter(pk=member_id).annotate(role=F("roles__name"))


@compiled
def delegations_to(member_id: int) -> QuerySet[Delegation, tuple[int, datetime, datetime]]:
    return Delegation.objects.filter(delegate_id=member_id).values_list("principal_id", "starts_at", "ends_at")


@compiled
def run_by_key(tenant_id: int, key: str, graph: str) -> QuerySet[Run]:
    return Run.objects.filter(tenant_id=tenant_id, key=key, graph=graph)


@compiled
def queued_run(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.select_related("tenant").filter(pk=run_id, status=Status.QUEUED)


def run_to_advance(run_id: UUID) -> tuple[Run, list[tuple[Any, ...]], list[Call]] | None:
    """A queued run, the checkpoints that make its state, and its step's journal. None if it is not queued."""
    queued, history, recorded = together(
        queued_run.bound(run_id), checkpoints.history.bound(run_id, checkpoints.LAST), journal.pending.bound(run_id)
    )
    return (queued[0], history, recorded) if queued else None


@compiled
def calls_of_tool(run_id: UUID, source: str) -> QuerySet[Call, tuple[UUID, str, Json]]:
    made = Call.objects.filter(run_id=run_id, kind__in=[Kind.OBSERVATION, Kind.EFFECT], source=source)
    return made.order_by("created_at").values_list("pk", "status", "result")


@compiled
def requester_name(run_id: UUID) -> QuerySet[Run, tuple[str | None]]:
    return Run.objects.filter(pk=run_id).values_list(f"requester__user__{get_user_model().USERNAME_FIELD}")


@compiled
def last_effect_args(run_id: UUID, tool: str) -> QuerySet[Call, tuple[Any]]:
    made = Call.objects.filter(run_id=run_id, run__fork_of=None, kind=Kind.EFFECT, tool=tool)
    return made.order_by("-created_at").values_list("args")[:1]


@compiled
def effects_sent(run_id: UUID) -> QuerySet[Call, tuple[Any, ...]]:
    sent = Call.objects.filter(run_id=run_id, kind=Kind.EFFECT, attempts__gt=0).order_by("step", "created_at")
    return sent.values_list("pk", "step", "node", "tool", "args", "status", Coalesce("first_sent_at", "created_at"))


@compiled
def tickets_of_run(run_id: UUID) -> QuerySet[Ticket]:
    tickets = Ticket.objects.filter(run_id=run_id).annotate(step=F("call__step"), node=F("call__node"))
    return tickets.order_by("call__step", "created_at")


@compiled
def signers_of_run(run_id: UUID) -> QuerySet[Signature, tuple[UUID, str, Json]]:
    counted = Signature.objects.filter(ticket__run_id=run_id, decision="approve", void="")
    return counted.values_list("ticket_id", f"member__user__{get_user_model().USERNAME_FIELD}", "roles")


@compiled
def verdicts_of_run(run_id: UUID) -> QuerySet[TraceEntry, tuple[int, str, Json]]:
    return TraceEntry.objects.filter(run_id=run_id, kind="policy").order_by("id").values_list("step", "name", "detail")


def approvals_of_run(run_id: UUID) -> list[list[Any]]:
    """The rows of `tickets_of_run`, `signers_of_run` and `verdicts_of_run`, in one round trip."""
    return together(*(each.bound(run_id) for each in (tickets_of_run, signers_of_run, verdicts_of_run)))


@compiled
def ticket_with_call(ticket_id: UUID) -> QuerySet[Ticket]:
    signed = Exists(Signature.objects.filter(ticket=OuterRef("pk")))
    return Ticket.objects.select_related("call").filter(pk=ticket_id).annotate(is_signed=signed)


@compiled
def signatures_of(ticket_id: UUID) -> QuerySet[Signature]:
    return Signature.objects.filter(ticket_id=ticket_id)


@compiled
def first_call_of_tool(run_id: UUID, tool: str) -> QuerySet[Call, tuple[UUID]]:
    """Any earlier call of the tool in the run. Most runs ask once, and are spared the other looks at their past."""
    return Call.objects.filter(run_id=run_id, tool=tool).values_list("pk")[:1]


@compiled
def last_approval_result(run_id: UUID, tool: str, digest: str) -> QuerySet[Call, tuple[Any]]:
    asked = Call.objects.filter(run_id=run_id, kind=Kind.APPROVAL, tool=tool, digest=digest, status=CallStatus.DONE)
    return asked.order_by("-step").values_list("result")[:1]


@compiled
def last_escalated_ticket(run_id: UUID, tool: str, scope: str) -> QuerySet[Ticket]:
    tickets = Ticket.objects.filter(run_id=run_id, tool=tool, scope=scope, is_referred=True)
    return tickets.exclude(status=TicketStatus.OPEN).order_by("-created_at")[:1]


@compiled
def tickets_for_action(run_id: UUID, tool: str, digest: str) -> QuerySet[Ticket]:
    return Ticket.objects.filter(_covers(tool, digest), run_id=run_id).order_by("created_at")


@compiled
def spendable_approvals(run_id: UUID, call_id: UUID, tool: str, digest: str) -> QuerySet[Ticket]:
    # A call that certainly did nothing keeps the approval that it spent, for its next attempt.
    own = Q(status=TicketStatus.APPROVED, void="") & (Q(call_id=call_id) | Q(spent_by_id=call_id))
    free = _UNSPENT & _covers(tool, digest) & Q(call__kind=Kind.APPROVAL)
    return Ticket.objects.filter(own | free, run_id=run_id)


@compiled
def spendable_signatures(run_id: UUID, call_id: UUID) -> QuerySet[Signature]:
    """The signatures on every approval that the call could spend."""
    usable = Q(ticket__spent_by=None) | Q(ticket__spent_by_id=call_id) | Q(ticket__call_id=call_id)
    return Signature.objects.filter(usable, ticket__run_id=run_id).order_by()


@compiled
def open_in_scope(tenant_id: int, tool: str, scope: str) -> QuerySet[Ticket, tuple[UUID]]:
    waiting = Ticket.objects.filter(_in_scope(tenant_id, tool, scope), status=TicketStatus.OPEN)
    return waiting.order_by("created_at").values_list("pk")[:MOST_RECHECKED]


@compiled
def unsent_in_scope(tenant_id: int, tool: str, scope: str, but_call: UUID) -> QuerySet[Ticket]:
    live = Ticket.objects.filter(_in_scope(tenant_id, tool, scope), Q(status=TicketStatus.OPEN) | _UNSPENT)
    return live.exclude(call_id=but_call).exclude(run__status__in=[Status.DONE, Status.CANCELLED]).order_by("id")


def actions_in_scope(tenant_id: int, tool: str, scope: str, but_call: UUID) -> tuple[list[Ticket], list[Call]]:
    """`unsent_in_scope` and then `sent_in_scope`, in one round trip."""
    unsent, sent = together(
        *(each.bound(tenant_id, tool, scope, but_call) for each in (unsent_in_scope, sent_in_scope))
    )
    return unsent, sent


@compiled
def sent_in_scope(tenant_id: int, tool: str, scope: str, but_call: UUID) -> QuerySet[Call]:
    sent = Call.objects.filter(_in_scope(tenant_id, tool, scope), kind=Kind.EFFECT, attempts__gt=0).exclude(pk=but_call)
    return sent.filter(status__in=[CallStatus.DONE, CallStatus.PENDING, *UNSETTLED]).order_by("created_at")


@compiled
def audit_head(tenant_id: int) -> QuerySet[AuditEntry, tuple[int, str]]:
    return AuditEntry.objects.filter(tenant_id=tenant_id).order_by("-number").values_list("number", "hash")[:1]


def lock_audit_head(tenant_id: int) -> list[tuple[Any, ...]]:
    """Lock a tenant's audit chain, and read its last entry's number and hash.

    The lock is a statement of its own, so that the read sees what the last holder committed.
    """
    if not statements.on_postgresql():
        return [*audit_head(tenant_id)]
    return statements.execute(locks.AUDIT_CHAINS.request(tenant_id), audit_head.request(tenant_id))[1]


def lanes_of(run_ids: list[UUID]) -> list[tuple[Any, ...]]:
    """Each run's id, its tenant's slug, and whether it is backlog."""
    if statements.on_postgresql():
        return statements.execute((_LANES, [run_ids]))[0]
    return list(Run.objects.filter(pk__in=run_ids).values_list("pk", "tenant__slug", "backlog"))


@compiled
def first_overdue_run(now: datetime) -> "QuerySet[Run, Any]":
    overdue = Run.objects.filter(status=Status.QUEUED, due_at__lte=now)
    return overdue.order_by("backlog", "due_at").values_list("status")[:1]


@compiled
def tenants_with_overdue_runs(now: datetime) -> "QuerySet[Tenant, Any]":
    """Each tenant's id and slug, and whether it has an overdue run that was resumed, and one that is new."""
    overdue = Run.objects.filter(tenant=OuterRef("pk"), status=Status.QUEUED, due_at__lte=now)

    def first(backlog: bool) -> Subquery:
        # Not EXISTS, which PostgreSQL may answer by reading the whole backlog once.
        return Subquery(overdue.filter(backlog=backlog).order_by("due_at").values("status")[:1])

    return Tenant.objects.annotate(resumed=first(False), new=first(True)).values_list("pk", "slug", "resumed", "new")


@compiled
def overdue_runs_of_tenant(tenant_id: int, backlog: bool, by: datetime) -> "QuerySet[Run, Any]":
    overdue = Run.objects.filter(tenant_id=tenant_id, status=Status.QUEUED, backlog=backlog, due_at__lte=by)
    return overdue.order_by("due_at").values_list("pk")[:BATCH]


@compiled
def overdue_runs(now: datetime) -> "QuerySet[Run, Any]":
    overdue = Run.objects.filter(status=Status.QUEUED, due_at__lte=now).order_by("backlog", "due_at")
    return overdue.values_list("pk", "backlog", "due_at")[:BATCH]


# Nearly every sweep finds nothing, and these say so cheaply. Each is ordered as its index is, to keep to it.
@compiled
def first_due_run(now: datetime) -> "QuerySet[Run, Any]":
    due = Run.objects.filter(status__in=[Status.RUNNING, Status.WAITING, Status.HELD], backlog=False, due_at__lte=now)
    return due.order_by("status", "backlog", "due_at").values_list("status")[:1]


@compiled
def first_due_ticket(now: datetime) -> "QuerySet[Ticket, Any]":
    return Ticket.objects.filter(status=TicketStatus.OPEN, due_at__lte=now).order_by("due_at").values_list("due_at")[:1]


@compiled
def first_due_doubt(now: datetime) -> "QuerySet[Call, Any]":
    return Call.objects.filter(status=CallStatus.IN_DOUBT, due_at__lte=now).order_by("due_at").values_list("due_at")[:1]


@compiled
def first_due_backlog(now: datetime) -> "QuerySet[Backlog, Any]":
    return Backlog.objects.filter(due_at__lte=now).order_by("due_at").values_list("due_at")[:1]


@compiled
def first_due_schedule(now: datetime) -> "QuerySet[Schedule, Any]":
    return Schedule.objects.filter(due_at__lte=now).order_by("due_at").values_list("due_at")[:1]


@compiled
def first_recheck() -> "QuerySet[Recheck, Any]":
    return Recheck.objects.order_by("pk").values_list("pk")[:1]


@compiled
def first_child_notice() -> "QuerySet[ChildNotice, Any]":
    return ChildNotice.objects.order_by("pk").values_list("pk")[:1]


@compiled
def first_run_held_for_a_worker() -> "QuerySet[Run, Any]":
    held = Run.objects.filter(status=Status.HELD, stop_reason__in=HOLDS_FOR_A_WORKER)
    return held.order_by("stop_reason", "graph").values_list("graph")[:1]


def _covers(tool: str, digest: str) -> Q:
    """Tickets for this action, or opened for it and then edited: a reviewer's 80 answers the node's 100."""
    return Q(tool=tool) & (Q(digest=digest) | Q(call__digest=digest))


def _in_scope(tenant_id: int, tool: str, scope: str) -> Q:
    return Q(tenant_id=tenant_id, tool=tool, scope=scope) & ~Q(scope="")  # as the partial indexes are written
