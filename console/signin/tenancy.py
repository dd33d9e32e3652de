"""Which of a person's tenants a request is for."""

from typing import Any

from allauth.mfa.models import Authenticator
from django.db.models import Exists, OuterRef, Subquery
from django.http import HttpRequest

from console.signin.models import TotpRequirement
from runner import people
from runner.errors import Forbidden
from runner.models import Call, Member, Run, Ticket

LINKED: dict[str, type[Ticket | Run | Call]] = {"ticket_id": Ticket, "run_id": Run, "call_id": Call}


def memberships(request: HttpRequest) -> list[Member]:
    """In one statement, each with `device` and `requires_totp`. Read for every request, so that changes count."""
    found = people.members().filter(user__pk=request.user.pk or 0).order_by("pk")
    device = Subquery(Authenticator.objects.filter(user=OuterRef("user_id"), type="totp").values("pk")[:1])
    required = Exists(TotpRequirement.objects.filter(tenant=OuterRef("tenant_id")))
    if members := list[Member](found.annotate(device=device, requires_totp=required)):
        return members
    raise Forbidden("You are not a member of any tenant. Ask an admin to add you.")


def choose(request: HttpRequest, members: list[Member]) -> Member:
    """A form or a poll is for the tenant that its page was opened in, whatever other tabs have done since."""
    is_form = request.method == "POST"
    named = (request.POST.get("in_tenant") if is_form else None) or request.headers.get("Signoff-Tenant")
    if not named:
        if is_form and len(members) > 1:
            raise Forbidden("The form does not say which tenant it is for, so nothing was done. Reload the page.")
        return next((member for member in members if member.tenant_id == request.session.get("tenant")), members[0])
    member = find(members, named)
    if is_form and len(members) > 1 and "HX-Request" not in request.headers:
        switch(request, member)  # or the page that follows would show the outcome under another tenant's name
    return member


def find(members: list[Member], slug: str) -> Member:
    for member in members:
        if member.tenant.slug == slug:
            return member
    raise Forbidden("You are no longer a member of that tenant, so nothing was done.")


def switch(request: HttpRequest, member: Member) -> None:
    if request.session.get("tenant") != member.tenant_id:
        request.session["tenant"] = member.tenant_id


def elsewhere(others: list[Member], ids: dict[str, Any]) -> Member | None:
    """The other membership that a link belongs to. No tenant but the person's own is looked in."""
    by_tenant = {member.tenant_id: member for member in others}
    for name in LINKED.keys() & ids.keys() if others else ():
        found = LINKED[name].objects.filter(pk=ids[name], tenant_id__in=by_tenant)
        for tenant_id in found.values_list("tenant_id", flat=True):
            return by_tenant[tenant_id]
    return None
