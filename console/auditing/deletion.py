"""An admin's pages for erasing a run and for the retention period."""

import re
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.signin.access import Request, page
from runner import erasure
from runner.erasure import retention
from runner.errors import Invalid


@page("GET", "POST")
def erase(request: Request, run_id: UUID) -> HttpResponse:
    me = request.member
    plan = erasure.preview(run_id, by=me)
    if request.method != "POST":
        return render(request, "auditing/erase.html", {"plan": plan, "run": plan.run})
    if request.POST.get("what") == "thread" and plan.run.thread:
        erased = erasure.erase_thread(plan.run.thread, tenant=me.tenant, by=me)
    elif request.POST.get("what") == "run":
        erased = erasure.erase_run(run_id, tenant=me.tenant, by=me)
    else:
        raise Invalid("Choose what to erase.")
    count = "one run" if len(erased) == 1 else f"{len(erased):,} runs"
    messages.success(request, f"The content of {count} has been erased." if erased else "That was already erased.")
    return redirect("run", run_id)


@page("GET", "POST")
def period(request: Request) -> HttpResponse:
    me = request.member
    now = me.tenant.retention_days
    retention.check_period(None, by=me)
    context = {"days": now, "typed": now or "", "failed_days": retention.FAILED_DAYS}
    if request.method != "POST":
        return render(request, "auditing/retention.html", context)
    context["typed"] = typed = request.POST.get("days", "").strip()
    days = int(typed) if re.fullmatch("[0-9]{1,9}", typed) else 0 if typed else None
    try:
        retention.check_period(days, by=me)
    except Invalid as error:
        return render(request, "auditing/retention.html", context | {"error": error.message}, status=422)
    if request.POST.get("confirmed") != typed and (due := retention.past(me.tenant_id, days).count()):
        return render(request, "auditing/retention.html", context | {"due": due})
    retention.set_period(days, by=me)
    messages.success(request, "The retention period is saved." if days else "Content is now kept for ever.")
    return redirect("retention")
