"""Playing a scenario on the real engine."""

from collections.abc import Iterator
from typing import Any

from runner.engine import failures
from runner.errors import Invalid, SignoffError
from runner.graph import scenarios
from runner.graph.builder import Graph
from runner.graph.scenarios import Expect, Move, Scenario
from runner.models import Ticket
from runner.testing import expecting
from runner.testing.expecting import Problem
from runner.testing.sealed import SealedHarness
from runner.testing.view import RunView, standing


def play(graph: Graph[Any], scenario: Scenario) -> list[str]:
    """What went wrong, up to the first move that did. Empty if the scenario passed."""
    return _Performance(graph, scenario).problems()


class _Performance:
    def __init__(self, graph: Graph[Any], scenario: Scenario) -> None:
        self.scenario, self.harness = scenario, SealedHarness(graph, scenario)
        self.runs: list[RunView[Any]] = []

    def problems(self) -> list[str]:
        for place, move in self._moves():
            try:
                found = self._make(move)
            except (Exception, SystemExit) as error:
                found = [Problem(str(error) if isinstance(error, SignoffError) else failures.describe(error))]
            found += map(Problem, dict.fromkeys(self.harness.refusals))
            if found:
                return [*(f"{place}: {problem}" for problem in found), *self._failed_checks()]
        missed = [f"The crash at `{tool}` never came: it was not called." for tool in self.harness.missed_crashes]
        return [*missed, *self._failed_checks()]

    def _moves(self) -> Iterator[tuple[str, Move]]:
        if self.scenario.set_up:
            yield "Set-up", scenarios.Do(self.scenario.set_up)
        yield "Start", scenarios.Start(self.scenario.input)
        for number, move in enumerate(self.scenario.script, 1):
            yield f"Move {number}, {type(move).__name__}", move

    def _make(self, move: Move) -> list[Problem]:
        harness = self.harness
        match move:
            case Expect():
                return list(expecting.problems(move, self._run(move).row, harness))
            case scenarios.Start():
                self.runs.append(harness.start(move.input))
            case scenarios.Approve():
                signer = harness.member(move.role) if move.role else None
                harness.decide("approve", self._ticket(move), by=signer, args=move.args)
            case scenarios.Reject():
                harness.decide("reject", self._ticket(move), comment=move.comment)
            case scenarios.RequestChanges():
                harness.decide("request_changes", self._ticket(move), comment=move.comment)
            case scenarios.Answer():
                harness.decide("answer", self._ticket(move), answer=move.answer)
            case scenarios.Signal():
                harness.signal(self._run(move), move.name, move.payload)
            case scenarios.Resolve():
                harness.resolve(move.outcome, move.result, run=self._run(move))
            case scenarios.Wait():
                harness.skip(move.delta)
            case scenarios.Do():
                with harness.inside():
                    move.function(harness)
        harness.drain()
        return []

    def _run(self, move: Move) -> RunView[Any]:
        return self.runs[(move.run or len(self.runs)) - 1]

    def _ticket(self, move: Move) -> Ticket:
        run = self._run(move)
        if tickets := run.tickets:
            return tickets[0]
        raise Invalid(f"No ticket is open. The run is {standing(run.row)}.")

    def _failed_checks(self) -> list[str]:
        entries = [entry for run in self.runs for entry in run.row.trace.filter(kind="eval").order_by("id")]
        verdicts = (
            f"Check `{entry.name}` {'failed' if status == 'fail' else 'raised'}: {entry.detail.get('problem', '')}"
            for entry in entries
            if (status := entry.detail["status"]) != "pass"
        )
        return list(dict.fromkeys(verdicts))
