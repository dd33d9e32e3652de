"""Switching off, and on again."""

from datetime import timedelta

from django.db import transaction

from runner import audit, people
from runner.errors import Invalid, Missing
from runner.models import Member, Run, Switch, Tenant
from runner.models.run import Status
from runner.store import clock, restores
from runner.switches.catalogue import require_known

RELEASED_A_SECOND = 20  # so that a provider which has just recovered is not met with everything at once
LONGEST_REASON = 1_000


@transaction.atomic
def turn_off(tenant: Tenant | str, target: str, *, by: Member | str, reason: str) -> None:
    """Runs are held as they reach the target. `by` is an operator, or words for someone with the server's shell."""
    home, reason = _checked(tenant, target, by, reason)
    if not reason:
        raise Invalid("Give a reason for switching it off.", fields={"reason": "Give a reason."})
    now = {"reason": reason, "set_by": str(by), "set_at": clock.now()}
    Switch.objects.update_or_create(tenant=home, target=target, defaults=now)
    audit.record(home.pk, "switch.turned_off", by=by, target=target, reason=reason)


@transaction.atomic
def turn_on(tenant: Tenant | str, target: str, *, by: Member | str, reason: str = "") -> int:
    """Returns how many runs it held. Each is given a time, at which the sweeper queues it, the oldest first."""
    home, reason = _checked(tenant, target, by, reason)
    if not Switch.objects.filter(tenant=home, target=target).delete()[0]:
        return 0
    released = let_go(home, target)
    audit.record(home.pk, "switch.turned_on", by=by, target=target, reason=reason, released=released)
    return released


def let_go(home: Tenant, target: str) -> int:
    """The caller has deleted the switch, in this transaction."""
    held = Run.objects.filter(tenant=home, status=Status.HELD, stop_reason="switched_off", held_by=target)
    ids, now = list(held.order_by("moved_at").values_list("pk", flat=True)), clock.now()
    for second, first in enumerate(range(0, len(ids), RELEASED_A_SECOND)):
        held.filter(pk__in=ids[first : first + RELEASED_A_SECOND]).update(due_at=now + timedelta(seconds=second))
    return len(ids)


def _checked(tenant: Tenant | str, target: str, by: Member | str, reason: str) -> tuple[Tenant, str]:
    home = people.find_tenant(tenant)
    if isinstance(by, Member):
        operator = people.find_member(home.pk, by)
        if operator is None:
            raise Missing("There is no such tenant.")
        people.require_role(operator, "operator", "use a switch")
    require_known(home.pk, target)
    if target == restores.HOLD:
        raise Invalid("This hold follows a restore from a backup. Only `signoff restored release` lifts it.")
    if len(reason) > LONGEST_REASON:
        raise Invalid(f"The reason has {len(reason):,} characters, and the limit is {LONGEST_REASON:,}.")
    return home, reason.strip()
