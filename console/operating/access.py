from runner.errors import Forbidden
from runner.models import Member


def require_oversight(member: Member) -> None:
    if not member.oversees:
        raise Forbidden("Only operators and admins can see this.")
