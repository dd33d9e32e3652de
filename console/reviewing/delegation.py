"""The page for letting a colleague sign in one's place."""

from datetime import date, datetime, time, timedelta

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from console import problems
from console.signin.access import Request, page
from runner import delegations, people
from runner.errors import Invalid, SignoffError
from runner.models import Delegation
from runner.store import clock


@page("GET", "POST")
def show(request: Request) -> HttpResponse:
    me, error = request.member, None
    if request.method == "POST":
        try:
            starts_at, ends_at = (
                _midnight(request.POST.get("first", "")),
                _midnight(request.POST.get("last", ""), days=1),
            )
            made = delegations.delegate(me, request.POST.get("to", ""), starts_at=starts_at, ends_at=ends_at)
            messages.success(request, f"{made.delegate} may sign in your place for that period.")
            return redirect("delegation")
        except SignoffError as refusal:
            error = refusal
    mine = Q(principal__tenant_id=me.tenant_id) if "admin" in me.role_names else Q(principal=me) | Q(delegate=me)
    current = Delegation.objects.filter(mine, ends_at__gt=clock.now()).select_related(
        "principal__user", "delegate__user"
    )
    context = {
        # One that ends at midnight must not seem to cover the next day.
        "delegations": [(each, each.ends_at - timedelta(seconds=1)) for each in current.order_by("starts_at")],
        "colleagues": sorted(
            member.name for member in people.members().filter(tenant_id=me.tenant_id).exclude(pk=me.pk)
        ),
        "today": timezone.localdate().isoformat(),
        "error": error,
    }
    return render(request, "delegation.html", context, status=problems.status_of(error) if error else 200)


@page("POST")
def end(request: Request, delegation_id: int) -> HttpResponse:
    delegations.end(delegation_id, by=request.member)
    messages.success(request, "The delegation has ended.")
    return redirect("delegation")


def _midnight(day: str, *, days: int = 0) -> datetime:
    """In the reader's time zone."""
    try:
        return timezone.make_aware(datetime.combine(date.fromisoformat(day) + timedelta(days=days), time()))
    except (ValueError, OverflowError):
        raise Invalid("Give the first and last day as dates.") from None
