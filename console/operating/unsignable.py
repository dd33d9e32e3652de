"""Open tickets whose rule the tenant's people cannot meet today, found without reading every open ticket."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from runner import people
from runner.delegations import Authority
from runner.models import Delegation, Member, Run, Ticket
from runner.models.run import MAY_GO_ON
from runner.models.ticket import TERMS, TicketStatus
from runner.store import clock

ASKERS = ("run__requester_id", "run__on_behalf_of_id")


def tickets(tenant_id: int) -> QuerySet[Ticket]:
    everyone = _reviewers(tenant_id)
    waiting = Ticket.objects.filter(tenant_id=tenant_id, status=TicketStatus.OPEN)
    cases = [*_one_for_each_terms(tenant_id).values(*TERMS), *_asked_by(everyone, waiting)]
    hopeless = [
        Q(**case, escalated_at__isnull=not is_escalated)
        for case in cases
        for is_escalated in (False, True)
        if not _can_be_met(case, everyone, is_escalated=is_escalated)
    ]
    return waiting.filter(Q(*hopeless, _connector=Q.OR)).order_by("expires_at") if hopeless else waiting.none()


def _can_be_met(case: dict[str, Any], everyone: Collection[Authority], *, is_escalated: bool) -> bool:
    barred = {case.get(name) for name in ASKERS}
    admitted = {case["role"], case["including"], case["escalate_to"] if is_escalated else ""}
    able = [who for who in everyone if admitted & who.roles and barred.isdisjoint(who.persons)]
    # A delegate adds nobody while their principal could sign too.
    apart = {who.member.pk for who in able}
    count = sum(apart.isdisjoint(who.persons[1:]) for who in able)
    needed = {case["including"]}
    if case["is_referred"]:  # the higher role stands in only for the role that the ticket was escalated from
        needed |= {case["escalate_to"], case["role"] if case["role"] != case["escalate_from"] else ""}
    return count >= case["signers"] and needed - {""} <= {name for who in able for name in who.roles}


def _reviewers(tenant_id: int) -> list[Authority]:
    members, now = people.members().filter(tenant_id=tenant_id).prefetch_related("roles").in_bulk(), clock.now()
    current = Delegation.objects.filter(delegate__tenant_id=tenant_id, starts_at__lte=now, ends_at__gt=now)
    principals: dict[int, list[Member]] = defaultdict(list)
    for delegate_id, principal_id in current.values_list("delegate_id", "principal_id"):
        if principal_id in members:
            principals[delegate_id].append(members[principal_id])
    return [who for pk, member in members.items() if (who := Authority(member, tuple(principals[pk]))).roles]


def _asked_by(everyone: Collection[Authority], waiting: QuerySet[Ticket]) -> Iterator[dict[str, Any]]:
    """Who asked matters only if they could otherwise sign."""
    persons = {person for who in everyone for person in who.persons}
    theirs = Run.objects.filter(Q(requester_id__in=persons) | Q(on_behalf_of_id__in=persons))
    unended = theirs.filter(status__in=MAY_GO_ON)
    yield from waiting.filter(run__in=unended).values(*TERMS, *ASKERS).distinct()


def _one_for_each_terms(tenant_id: int) -> QuerySet[Ticket]:
    """DISTINCT would read every open ticket. This steps along the index from each set of terms to the next."""
    table = Ticket._meta.db_table
    these, those = (", ".join(f'{row}."{name}"' for name in TERMS) for row in ("later", "found"))
    first = f"SELECT later.id FROM {table} later WHERE later.tenant_id = %s AND later.status = 'open'"
    steps = f"""
        WITH RECURSIVE steps(id) AS (
            SELECT ({first} ORDER BY {these} LIMIT 1)
            UNION ALL
            SELECT ({first} AND ({these}) > ({those}) ORDER BY {these} LIMIT 1)
            FROM steps JOIN {table} found ON found.id = steps.id
        ) SELECT id FROM steps"""
    return Ticket.objects.filter(pk__in=RawSQL(steps, [tenant_id, tenant_id]))
