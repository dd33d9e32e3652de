"""A member's login and tokens, kept in step with their membership. A login may be shared by several tenants."""

from collections.abc import Collection

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import CommonPasswordValidator, MinimumLengthValidator
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from console.staff import tokens
from runner import audit, staffing
from runner.errors import Conflict, Forbidden, Invalid
from runner.models import Member
from runner.staffing import Actor

SHORTEST_PASSWORD = 10


def enrol(name: str, email: str, password: str, roles: Collection[str], *, by: Member) -> Member:
    """Add a new user, or bring back one who was removed from this tenant and is in no other."""
    if not roles:
        raise Invalid("Choose at least one role.")
    user = checked(User(username=name.strip(), email=email.strip()))
    if password:
        _check_password(password)
    user.set_password(password or None)
    with staffing.managing(by.tenant_id, by):
        former = Member.objects.filter(tenant_id=by.tenant_id, user__username=user.username, active=False).first()
        if former and not is_shared(former):
            if password or user.email not in ("", former.user.email):
                raise Conflict(f"{former} was a member before. Leave email and password empty to bring them back.")
            user = former.user
        else:
            _save_new(user)
        return staffing.add(by.tenant.slug, user, roles, by=by)[0]


def change_roles(member: Member, *, grant: Collection[str] = (), revoke: Collection[str] = (), by: Actor) -> Member:
    with transaction.atomic():
        member = staffing.change_roles(member, grant=grant, revoke=revoke, by=by)
        drop_unsafe_tokens(member, by=by)
    return member


def drop_unsafe_tokens(member: Member, *, by: Actor) -> None:
    """Or an admin could issue a token first, and make its member a reviewer afterwards."""
    if member.signs_for:
        tokens.drop(tokens.issued_by_others(member), by=by)


@transaction.atomic
def remove(member: Member, *, by: Actor) -> None:
    """Their tokens go too, so that bringing them back revives none."""
    staffing.remove(member, by=by)
    tokens.drop(member.tokens.all(), by=by)


def change_email(member: Member, email: str, *, by: Member) -> None:
    with staffing.managing(member.tenant_id, by):
        if is_shared(member):
            raise Forbidden(f"The address of {member} can only be changed on the command line.")
        user, before = member.user, member.user.email
        user.email = email.strip()
        if checked(user).email != before:
            user.save(update_fields=["email"])
            record_change(user, "email", by=by)


def change_password(member: Member, current: str, new: str) -> None:
    """Only one's own: an admin who could reset a password could sign as its owner."""
    user = member.user
    if not user.check_password(current):
        raise Invalid("That is not your current password.")
    _check_password(new)
    user.set_password(new)
    with transaction.atomic():
        user.save(update_fields=["password"])
        record_change(user, "password", by=member)


def record_change(user: User, what: str, *, by: Actor) -> None:
    """In every tenant that the login opens."""
    for tenant_id in user.signoff_members.filter(active=True).order_by("tenant_id").values_list("tenant_id", flat=True):
        audit.record(tenant_id, f"{what}.changed", by=by, member=user.username)


def is_shared(member: Member) -> bool:
    """The login is, or was, good for more than this tenant."""
    user = member.user
    return user.is_staff or user.is_superuser or user.signoff_members.exclude(pk=member.pk).exists()


def checked(user: User) -> User:
    try:
        user.full_clean(exclude=["password"], validate_unique=False)
    except ValidationError as error:
        raise Invalid(
            " ".join(f"{name.capitalize()}: {said[0]}" for name, said in error.message_dict.items())
        ) from None
    return user


def _save_new(user: User) -> None:
    taken = Conflict(f"The name {user.username} is taken. Choose another.")
    if User.objects.filter(username__iexact=user.username).exists():  # `Fiona` could pass for `fiona` on a ticket
        raise taken
    try:
        user.save()
    except IntegrityError:
        raise taken from None


def _check_password(password: str) -> None:
    try:
        MinimumLengthValidator(SHORTEST_PASSWORD).validate(password)
        CommonPasswordValidator().validate(password)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from None
