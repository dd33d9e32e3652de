"""A client's call: the run that it starts or joins, and what the client is told of that run."""

from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction

from runner import messages, runs, traces
from runner.graph import encoding
from runner.hosts.mcp import results
from runner.hosts.mcp.graph import Gateway
from runner.hosts.models import GatewayCall
from runner.models import Member, Run
from runner.models.call import UNSETTLED, CallStatus, Kind
from runner.models.run import Status
from runner.models.ticket import Enquiry, TicketStatus
from runner.runs import again
from runner.store import clock
from runner.store.new_runs import read_input

STATUS_TOOL = "signoff_status"
LOOK_UP_LASTS = timedelta(seconds=30)  # for a client that has not come back for it. After that it may be out of date
UNASKED = "it will be carried out without being asked for again"


def submit(gateway: Gateway, member: Member, tool: str, arguments: dict[str, Any]) -> Run:
    """Start a run, or join the member's equal call if its result has not been given out."""
    request = read_input(gateway, {"tool": tool, "arguments": arguments})
    same = {"member": member, "graph": gateway.name, "digest": encoding.digest(request.model_dump())}
    while True:
        if joined := GatewayCall.objects.filter(**same, is_answered=False).select_related("run").first():
            run = current(joined.run)
            is_old = run.is_over and run.moved_at < clock.now() - LOOK_UP_LASTS
            if not (is_old and (gateway.tools.is_observation(tool) or run.stop_reason == "server_unavailable")):
                return run
            GatewayCall.objects.filter(pk=joined.pk).update(is_answered=True)
        try:
            with transaction.atomic():
                run = runs.start(gateway, request, tenant=member.tenant, by=member)
                GatewayCall.objects.create(run=run, **same)
                return run
        except IntegrityError:
            if not GatewayCall.objects.filter(**same).exists():  # otherwise an equal call came at the same moment
                raise


def current(run: Run) -> Run:
    """The run that stands for this call, which a person may have asked for again."""
    latest = again.latest(run) if run.has_ended else run
    return latest if latest.input_digest == run.input_digest else run


def answer(run: Run) -> results.Result:
    """What to tell the client. Once that is final, an equal call is a new request."""
    if run.is_over:
        GatewayCall.objects.filter(run__in=[run, *again.predecessors(run)]).update(is_answered=True)
    if run.erased_at:
        result = results.error(f"The run {run.pk} has ended, and its result has been erased.")
    elif run.status == Status.DONE:
        result = runs.state(run)["result"]
    elif run.status == Status.CANCELLED:
        result = results.error(f"The run {run.pk} was cancelled. {_left_by_cancelling(run)}")
    else:
        result = results.error(f'{_progress(run)} To learn how it ends, call {STATUS_TOOL} with run "{run.pk}".')
    return result | {"_meta": {"signoff/run": str(run.pk), "signoff/status": run.status}}


def _left_by_cancelling(run: Run) -> str:
    effects = set(run.calls.filter(kind=Kind.EFFECT).values_list("status", flat=True))
    if CallStatus.DONE in effects:
        return "The call had already been carried out, so do not repeat it."
    if effects.intersection(UNSETTLED):
        return "The call had already been sent, and may have been carried out. Do not repeat it."
    return "The call was not made."


def _progress(run: Run) -> str:
    last = run.calls.order_by("created_at").last()
    status = last.status if last else ""
    if status == CallStatus.WAITING:
        return f"Not done yet: this call awaits approval. Once it is approved, {UNASKED}.{_question(run)}"
    if status in (CallStatus.UNKNOWN, CallStatus.IN_DOUBT):
        who = "An operator has been asked to find" if status == CallStatus.IN_DOUBT else "Signoff is finding"
        if status == CallStatus.UNKNOWN and run.status == Status.HELD:
            who = "The call is held. When it goes on, Signoff will find"
        return f"This call was sent and its answer was lost, so the outcome is unknown. {who} out. Do not repeat it."
    if run.status in (Status.HELD, Status.FAILED):
        why = "It has been switched off." if run.stop_reason == "switched_off" else traces.error(run)
        return f"This call is held up until an operator resumes or cancels it. Do not repeat it. {why}".strip()
    if last and status == CallStatus.PENDING and last.error:
        why = traces.call(last).error.removeprefix("TryLater: ")
        return f"Not done yet. {why} Signoff is trying again, so do not repeat the call."
    if status in (CallStatus.SENDING, CallStatus.DONE) and last and last.kind == Kind.EFFECT:
        return "Not done yet: this call has been sent, and awaits the server's answer. Do not repeat it."
    return f"Not done yet: this call is under way. After any approval that it needs, {UNASKED}."


def _question(run: Run) -> str:
    if not run.tickets.filter(status=TicketStatus.OPEN, enquiry=Enquiry.ASKED).exists():
        return ""
    asked = [message.text for message in messages.of(run) if message.is_question][-1:]
    return "".join(f' A reviewer asks, and waits for an answer in Signoff: "{text}"' for text in asked)
