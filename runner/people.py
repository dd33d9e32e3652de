"""Tenants, their members, and what each member may read."""

from collections.abc import Iterable

from django.contrib.auth import get_user_model
from django.contrib.auth.base_user import AbstractBaseUser
from django.db import transaction
from django.db.models import F, QuerySet

from runner.errors import Conflict, Forbidden, Invalid, Missing
from runner.graph.rules import BUILT_IN_ROLES, ROLE_NAME
from runner.models import Call, Member, Role, Run, Tenant
from runner.models.call import Kind
from runner.models.fields import storable
from runner.store.sql.locks import Locks
from runner.store.sql.queries import compiled
from runner.store.sql.statements import Request

Person = Member | AbstractBaseUser | str  # a name is a user's login name
# By member, between taking their authority away and leaving something behind that rests on it.
# Those who rely on it never wait for it, so they may hold a run.
TENURES = Locks(b"memb")


def find_tenant(tenant: Tenant | str) -> Tenant:
    found = tenant if isinstance(tenant, Tenant) else next(iter(_tenant(storable(tenant))), None)
    if found is None:
        raise Missing(f"There is no tenant called {tenant!r}. Adding its first member creates it.")
    return found


@compiled
def _tenant(slug: str) -> QuerySet[Tenant]:
    return Tenant.objects.filter(slug=slug)


def members() -> QuerySet[Member]:
    """Everyone who may act today."""
    active = Member.objects.filter(active=True).select_related("user", "tenant")
    can_be_disabled = any(field.name == "is_active" for field in get_user_model()._meta.fields)
    return active.filter(user__is_active=True) if can_be_disabled else active


def find_member(tenant_id: int, person: Person) -> Member | None:
    """Read afresh, so that a role that has just been taken away no longer counts."""
    if isinstance(person, str):
        rows = _named(tenant_id, storable(person))
    elif isinstance(person, Member):
        rows = _identified(tenant_id, person.pk)
    else:
        rows = list(_once_for_each_role(tenant_id).filter(user_id=person.pk))
    for member in rows[:1]:
        member.role_names = frozenset(filter(None, (vars(row)["role"] for row in rows)))
        return member
    return None


def rely_on(*relied_on: Member) -> None:
    """Before leaving something that a removal must undo. Either the removal waits and sees it, or this refuses."""
    for member in relied_on:
        current = find_member(member.tenant_id, member) if TENURES.share_if_free(member.pk) else None
        if current is None or member.signs_for - current.signs_for:
            raise Conflict(f"{member.name}'s roles are being changed. Try again in a moment.", code="roles_changed")


def reads(member: Member) -> list[Request | None]:
    """Those of `find_member`, in the member's own tenant."""
    return [_identified.request(member.tenant_id, member.pk)]


def _once_for_each_role(tenant_id: int) -> QuerySet[Member]:
    return members().filter(tenant_id=tenant_id).annotate(role=F("roles__name"))


@compiled
def _named(tenant_id: int, name: str) -> QuerySet[Member]:
    return _once_for_each_role(tenant_id).filter(**{f"user__{get_user_model().USERNAME_FIELD}": name})


@compiled
def _identified(tenant_id: int, member_id: int) -> QuerySet[Member]:
    return _once_for_each_role(tenant_id).filter(pk=member_id)


def require_role(member: Member, role: str, to: str) -> None:
    if role not in member.role_names:
        raise Forbidden(f"Only someone with the {role} role can {to}, and {member.name} does not have it.")


def require_oversight(member: Member, to: str) -> None:
    if not member.oversees:
        raise Forbidden(f"Only operators and admins can {to}.")


def check_name(name: str) -> None:
    if not ROLE_NAME.fullmatch(name):
        raise Invalid(f"{name!r} cannot name a tenant or role. Use up to 50 lower-case letters, digits, _ and -.")


def role_names(tenant_id: int) -> list[str]:
    """The built-in roles, and then the tenant's reviewer roles."""
    own = Role.objects.filter(tenant_id=tenant_id).exclude(name__in=BUILT_IN_ROLES).values_list("name", flat=True)
    return [*sorted(BUILT_IN_ROLES), *sorted(own)]


@transaction.atomic
def add_member(tenant: str, user: AbstractBaseUser, roles: Iterable[str]) -> tuple[Member, list[str]]:
    """Give `user` these roles too. Also returns what had to be created, since that may be a typing mistake."""
    roles = list(roles)
    for name in (tenant, *roles):
        check_name(name)
    home, is_new = Tenant.objects.get_or_create(slug=tenant)
    created = [f"tenant {tenant}"] if is_new else []
    # Not `update_or_create`, whose lock would keep a signature of theirs from committing, and so deadlock with it.
    Member.objects.filter(tenant=home, user_id=user.pk, active=False).update(active=True)
    member, _ = Member.objects.get_or_create(tenant=home, user_id=user.pk)
    for name in roles:
        role, is_new = Role.objects.get_or_create(tenant=home, name=name)
        member.roles.add(role)
        if is_new and name not in BUILT_IN_ROLES:
            created.append(f"reviewer role {name}")
    return member, created


def visible_runs(member: Member) -> QuerySet[Run]:
    runs = Run.objects.filter(tenant_id=member.tenant_id)
    return runs if member.oversees else runs.filter(requester=member)


def visible_calls(member: Member) -> QuerySet[Call]:
    require_oversight(member, "read the journal")
    return Call.objects.filter(tenant_id=member.tenant_id, kind__in=[Kind.OBSERVATION, Kind.EFFECT])
