"""What needs an operator, in one tenant."""

from functools import reduce
from operator import or_

from django.db import transaction
from django.db.models import Q, QuerySet

from runner import audit, delegations, people
from runner.errors import Conflict, Missing
from runner.models import Alert, Call, Member, Run, Ticket
from runner.models.call import CallStatus
from runner.models.run import UNFINISHED, Status
from runner.models.ticket import TicketStatus
from runner.runs.operating import operating
from runner.store import clock

# These alerts are about a state that is listed by itself, and leaves the list when it ends.
_ABOUT_A_STOP = ["in_doubt", "diverged", "crash_loop", "version_missing", "error", "step_limit", "budget"]
_TERMS = ["role", "including", "signers", "escalate_to", "is_referred", "run__requester_id", "run__on_behalf_of_id"]


def calls_in_doubt(tenant_id: int) -> QuerySet[Call]:
    return Call.objects.filter(tenant_id=tenant_id, status=CallStatus.IN_DOUBT).order_by("first_sent_at")


def stopped_runs(tenant_id: int) -> QuerySet[Run]:
    held = Q(status=Status.HELD, stop_reason__in=["diverged", "crash_loop", "version_missing"])
    return Run.objects.filter(held | Q(status=Status.FAILED), tenant_id=tenant_id, fork_of=None).order_by("moved_at")


def open_alerts(tenant_id: int) -> QuerySet[Alert]:
    """Failed payments, late answers that contradict an operator, and whatever a graph ends on with `alert=True`."""
    return Alert.objects.filter(tenant_id=tenant_id, settled_at=None).exclude(kind__in=_ABOUT_A_STOP)


def unsignable_tickets(tenant_id: int) -> QuerySet[Ticket]:
    """Open tickets whose rule the tenant's people cannot meet today, the requester being left out."""
    everyone = [delegations.authority(member) for member in people.members().filter(tenant_id=tenant_id)]
    waiting, hopeless = Ticket.objects.filter(tenant_id=tenant_id, status=TicketStatus.OPEN), list[Q]()
    # An ended run has no open ticket. Saying so keeps the database from reading every run there has ever been.
    waiting = waiting.filter(run__tenant_id=tenant_id, run__status__in=[*UNFINISHED, Status.FAILED])
    for is_escalated in (False, True):
        group = Q(escalated_at__isnull=not is_escalated)
        for terms in waiting.filter(group).values(*_TERMS).distinct():
            role, including, signers, higher, is_referred, *barred = terms.values()
            admitted = {role, including, higher if is_escalated else ""}
            able = [who for who in everyone if admitted & who.roles and set(barred).isdisjoint(who.persons)]
            # A delegate adds nobody while their principal could sign too.
            apart = {who.member.pk for who in able}
            count = sum(apart.isdisjoint(who.persons[1:]) for who in able)
            needed = {including, higher if is_referred else ""} - {""}
            if count < signers or not needed <= {name for who in able for name in who.roles}:
                hopeless.append(group & Q(**dict(terms)))
    return waiting.filter(reduce(or_, hopeless)).order_by("expires_at") if hopeless else waiting.none()


def look_up_again(call: Call, *, by: Member) -> None:
    """Have a worker, which holds the provider's keys, ask `reconcile` now."""
    with operating(call.run_id, by, "look a call up", what="call"):
        if not Call.objects.filter(pk=call.pk, status=CallStatus.IN_DOUBT).update(due_at=clock.now(), setbacks=0):
            raise Conflict("The call is no longer in doubt.", code="not_in_doubt")


@transaction.atomic
def settle(alert_id: int, *, by: Member) -> None:
    """Take an alert off the list, once a person has dealt with it."""
    people.require_role(by, "operator", "settle an alert")
    alert = open_alerts(by.tenant_id).filter(pk=alert_id).select_related("run").first()
    if alert is None or not open_alerts(by.tenant_id).filter(pk=alert_id).update(settled_at=clock.now()):
        raise Missing("There is no such alert, or it has been settled.")
    audit.record(by.tenant_id, "alert.settled", by=by, run=alert.run, kind=alert.kind)
