"""The top of the run page: where it paused, what survived, what resumed it, and why it stopped."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import Prefetch

from console.investigating import narration
from console.pages import durations
from runner.models import Run, Signature, Ticket, TraceEntry
from runner.models.call import CallStatus, Kind
from runner.models.run import Status
from runner.models.ticket import TicketStatus
from runner.store import clock
from runner.traces import Item

MOST_TICKETS = 20
_FOR_A_PERSON = ("approval_required", "answer_required")
MEANINGS = {
    "human_interrupt": "It waits for a person, and holds no worker.",
    "timer": "It goes on by itself when its time comes.",
    "retry": "A call failed, and will be tried again.",
    "signal": "It waits for a signal from outside.",
    "success": "It reached the end of its graph.",
    "dry_run": "It stopped short of its first effect, ticket or wait for a signal.",
    "cancelled": "An operator cancelled it.",
    "expired": "Nobody decided in time.",
}


@dataclass(frozen=True)
class Landmarks:
    """The entries that the answers come from, wherever in the trace they are."""

    pause: TraceEntry | None
    resume: TraceEntry | None
    end: TraceEntry | None

    @property
    def entries(self) -> list[TraceEntry]:
        return [entry for entry in (self.pause, self.resume, self.end) if entry]


def tickets(run: Run) -> list[Ticket]:
    """The latest, oldest first, with their signatures."""
    signatures = Prefetch("signatures", Signature.objects.select_related("member__user", "principal__user"))
    latest = run.tickets.select_related("spent_by").defer("facts", "search_text").order_by("-pk")
    return list(latest.prefetch_related(signatures)[:MOST_TICKETS])[::-1]


def landmarks(run: Run, *, has_tickets: bool) -> Landmarks:
    """The pause that it is in. Failing that, its last for a person, which matters more than a later timer."""
    trace = run.trace.order_by("pk")
    pauses = trace.filter(kind="interrupt")
    is_paused = run.status in (Status.WAITING, Status.HELD)
    if has_tickets and (not is_paused or run.stop_reason == "human_interrupt"):
        pauses = pauses.filter(name__in=_FOR_A_PERSON)
    pause, resume = pauses.last(), None
    if pause and not is_paused:
        resumes = trace.filter(kind="resume", pk__gt=pause.pk)
        is_answered = pause.name in _FOR_A_PERSON
        resume = resumes.filter(name__in=TicketStatus.values).last() if is_answered else resumes.first()
    has_ended = run.is_over or run.status == Status.FAILED
    return Landmarks(pause, resume, trace.filter(kind="graph").last() if has_ended else None)


def answers(run: Run, marks: Landmarks, items: Mapping[int, Item], signed: list[Ticket]) -> dict[str, Any]:
    pause, resume, end = (items[entry.pk] if entry else None for entry in (marks.pause, marks.resume, marks.end))
    found = {"pause": pause, "resume": resume, "end": end, "meaning": MEANINGS.get(run.stop_reason, "")}
    step = pause.step if pause else run.step
    journal = run.calls.filter(step=step, status=CallStatus.DONE, kind__in=[Kind.OBSERVATION, Kind.EFFECT])
    position = run.checkpoints.values_list("position", flat=True).get(step=step)
    return found | {
        "step": step,
        "nodes": " + ".join(position.get("nodes", ())),
        "calls": (journal.filter(ended_at__lte=pause.ended_at) if pause else journal).count(),
        "waited": pause and resume and durations.measured(resume.ended_at - pause.ended_at),
        "took": durations.measured((end.ended_at if end else clock.now()) - run.created_at),
        "ticket": resume and next((each for each in signed if str(each.pk) == resume.detail.get("ticket")), None),
        "would": [each | {"words": narration.intention(each)} for each in end.detail.get("would", ())] if end else [],
    }
