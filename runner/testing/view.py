"""What a test sees of a run."""

from typing import Generic, TypeVar
from uuid import UUID

from pydantic import BaseModel

from runner import runs
from runner.graph.builder import Graph
from runner.models import Run, Ticket
from runner.models.call import CallStatus
from runner.models.ticket import TicketStatus

S = TypeVar("S", bound=BaseModel)


class RunView(Generic[S]):
    """A run as it is stored now: every attribute is read afresh."""

    def __init__(self, graph: Graph[S], run_id: UUID) -> None:
        self._graph = graph
        self.id = run_id

    @property
    def row(self) -> Run:
        return Run.objects.get(pk=self.id)

    @property
    def status(self) -> str:
        return self.row.status

    @property
    def stop_reason(self) -> str:
        return self.row.stop_reason

    @property
    def error(self) -> str:
        return self.row.error

    @property
    def state(self) -> S:
        return self._graph.state.load(runs.state(self.row))

    @property
    def tickets(self) -> list[Ticket]:
        """The open ones, oldest first."""
        return list(Ticket.objects.filter(run_id=self.id, status=TicketStatus.OPEN).order_by("created_at"))

    @property
    def trace(self) -> list[str]:
        """As `kind:name`."""
        return [str(entry) for entry in self.row.trace.order_by("id")]

    def __repr__(self) -> str:
        return f"<Run: {standing(self.row)}>"


def standing(run: Run) -> str:
    """Where a run is, for the message of a failed test."""
    return f"{run.status}, as `{run.stop_reason}`{cause(run)}" if run.stop_reason else run.status


def cause(run: Run) -> str:
    """The run's error or, since a run that waits to retry has none, that of its call."""
    retried = run.calls.filter(status=CallStatus.PENDING).exclude(error="")
    error = run.error or "; ".join(f"`{call.tool}`: {call.error}" for call in retried)
    return f" ({error})" if error else ""
