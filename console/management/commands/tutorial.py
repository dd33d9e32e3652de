import time
from collections.abc import Sequence
from typing import Any

from django.contrib.auth.models import User

from console.management.base import SignoffCommand
from runner import engine, people, runs, tickets
from runner.models import Member, Run, TraceEntry

REQUEST = "I was charged twice for my order. Can I get a refund?"
SHOWN = ("checkpoint", "node", "interrupt", "graph")


class Command(SignoffCommand):
    help = "Run the tutorial graph to its pause, approve it, resume it, and print both traces from the database."
    migrates = loads_graphs = True

    def handle(self, *args: Any, **options: Any) -> None:
        requester, reviewer = _member("requester"), _member("finance")
        run = _driven(runs.start("tutorial", {"user_request": REQUEST}, tenant=requester.tenant, by=requester))
        first = list(run.trace.order_by("id"))
        self.stdout.write(f"first.state.stop_reason: {run.stop_reason}")
        self.stdout.write(f"first.state.interrupted: {run.tickets.filter(status='open').exists()}")
        self._write_trace("first", first)

        ticket = run.tickets.get()
        tickets.decide(ticket.pk, by=reviewer, decision="approve", resume_token=ticket.resume_token)
        state = runs.state(_driven(run))
        self.stdout.write(f"resumed.state.stop_reason: {run.stop_reason}")
        self.stdout.write(f"resumed.state.approved: {state['approved']}")
        self.stdout.write(f"resumed.state.draft: {state['draft']}")
        self._write_trace("resumed", list(run.trace.filter(id__gt=first[-1].pk).order_by("id")))

    def _write_trace(self, part: str, entries: Sequence[TraceEntry]) -> None:
        verdicts = {entry.detail["status"] for entry in entries if entry.kind == "eval"}
        self.stdout.write(f"{part}.trace: {', '.join(str(entry) for entry in entries if entry.kind in SHOWN)}")
        self.stdout.write(f"{part}.eval.status: {'pass' if verdicts == {'pass'} else 'fail'}")


def _member(role: str) -> Member:
    """Someone with no password, in a tenant of the tutorial's own."""
    user, _ = User.objects.get_or_create(username=f"tutorial.{role}", defaults={"password": "!"})
    return people.add_member("tutorial", user, [role])[0]


def _driven(run: Run) -> Run:
    """Advance this one run here, as a worker's task would. If a worker gets to it first, wait for that worker."""
    while True:
        engine.advance(run.pk)
        run.refresh_from_db()
        if not run.is_moving:
            return run
        time.sleep(0.05)
