import asyncio
import threading
from datetime import timedelta
from time import monotonic_ns

import pytest
from pydantic_ai import Agent, ModelRetry, Tool

from runner import NotFound, TryLater
from runner.hosts.pydantic_ai import as_effect, as_observation, current_call, host
from runner.testing import Harness
from tests.support.programs import eventually
from tests.support.scripted_model import Script, started

pytestmark = pytest.mark.django_db
TURNS = [[("look", {"n": n}), ("pay" if n % 3 == 0 else "mail", {"n": n})] for n in range(9)]
CALLS = [call for turn in TURNS for call in ("ask_model", *(name for name, _ in turn))] + ["ask_model"]
APART = 7  # so that a whole turn runs undisturbed between two crashes


class Doomed(Harness):
    """Arms `crash` for the calls with these numbers in `CALLS`."""

    def __init__(self, graph, numbers, when):
        super().__init__(graph)
        self.numbers, self.when, self.number, self.is_repeat = numbers, when, -1, False

    def _watched(self, tool):
        if self.is_repeat:
            self.is_repeat = False
        else:
            self.number += 1
            if self.number in self.numbers:
                self.crash(tool, self.when)
                self.is_repeat = self.when == "before" or tool.name not in ("mail", "pay")
        assert tool.name == CALLS[self.number]
        return super()._watched(tool)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("first", range(APART))
def test_killed_at_any_call_of_ten_turns_it_repeats_nothing_that_was_recorded(first, when):
    numbers = range(first, len(CALLS), APART)
    agent, ledger = Agent(Script(*TURNS, "Done.")), []
    agent.instructions(lambda: f"The time is {monotonic_ns()}.")

    for name in ("look", "mail", "pay"):

        def tool(n: int, name_=name) -> str:
            ledger.append((name_, n))
            return f"{name_} {n}"

        agent.tool_plain(name=name, requires_approval=name == "pay")(tool)

    harness = Doomed(host(agent, name="support", role="finance", tools={"look": as_observation()}), numbers, when)
    run, doubts = harness.start({"prompt": "Go."}), 0
    harness.drain()
    while run.status in ("waiting", "held"):
        if run.tickets:
            harness.decide()
        else:
            doubts += 1
            harness.skip(timedelta(minutes=2))
            done = f"{CALLS[harness.number]} {harness.number // 3}"
            harness.resolve(*(("happened", done) if when == "after" else ("did_not_happen",)))
        harness.drain()

    cut_off = [(CALLS[number], number // 3) for number in numbers if when == "after"]
    expected = [(name, args["n"]) for turn in TURNS for name, args in turn]
    assert (run.stop_reason, run.state.output) == ("success", "Done.")
    assert harness.number == len(CALLS) - 1
    assert not any(harness._crashes.values())
    assert sorted(ledger) == sorted(expected + [call for call in cut_off if call[0] == "look"])
    assert len(agent.model.asked) == 10 + sum(name == "ask_model" for name, _ in cut_off)
    assert doubts == sum(CALLS[number] in ("mail", "pay") for number in numbers)
    told = [part.content for message in agent.model.asked[-1][2::2] for part in message.parts]
    assert told == [f"{name} {n}" for name, n in expected]


def test_an_output_function_is_not_run_again_when_its_turn_is():
    filed = []

    def file_report(text: str) -> str:
        filed.append(text)
        return "Filed."

    agent = Agent(Script([("final_result", {"text": "Hi."}), ("pay", {})]), output_type=file_report)
    agent.end_strategy = "exhaustive"
    agent.tool_plain(name="pay")(lambda: None)
    harness = Harness(host(agent, name="support", role="finance", tools={"pay": as_observation()}))
    harness.crash("pay")
    run = harness.start({"prompt": "Go."})
    harness.drain()
    assert (run.state.output, filed, len(harness.calls("pay"))) == ("Filed.", ["Hi."], 2)


def payer(pay, **options):
    return Agent(Script(("pay", {"amount": 5}), "Done."), tools=[Tool(pay, name="pay", **options)])


@pytest.mark.parametrize("safeguard", ["key", "reconcile"])
def test_a_lost_answer_is_recovered_by_the_tool_s_key(safeguard):
    bank, sends = {}, []

    def pay(amount: int) -> str:
        sends.append(current_call().key)
        bank.setdefault(sends[-1], f"Paid {amount}.")
        if len(sends) == 1:
            raise ConnectionError
        return bank[sends[-1]]

    def find(call, amount):
        if call.key not in bank:
            raise NotFound
        return bank[call.key]

    agent = payer(pay)
    declared = as_effect(key_lifetime=3600) if safeguard == "key" else as_effect(reconcile=find)
    harness, run = started(agent, tools={"pay": declared})
    harness.advance(timedelta(minutes=2))
    assert (run.status, len(bank), len(sends)) == ("done", 1, 2 if safeguard == "key" else 1)
    assert agent.model.told[0].content == "Paid 5."


async def outlasts_its_timeout(amount: int):
    await asyncio.Event().wait()


def hides_a_lost_connection(amount: int):
    try:
        raise ConnectionResetError
    except OSError:
        raise ModelRetry("Try again.") from None


def breaks(amount: int):
    raise KeyError(amount)


async def exits(amount: int):
    raise SystemExit


@pytest.mark.parametrize("pay", [outlasts_its_timeout, hides_a_lost_connection, breaks, exits])
def test_an_effect_that_may_have_happened_is_not_left_to_the_model(pay):
    agent = payer(pay, timeout=0.01 if pay is outlasts_its_timeout else None)
    _, run = started(agent)
    assert (run.stop_reason, len(agent.model.asked)) == ("in_doubt", 1)


def test_a_tool_that_certainly_did_nothing_yet_is_tried_later():
    attempts = []

    def pay(amount: int) -> None:
        attempts.append(current_call().attempt)
        if len(attempts) == 1:
            raise TryLater

    harness, run = started(payer(pay))
    harness.advance(timedelta(seconds=5))
    assert (run.status, attempts) == ("done", [1, 2])


@pytest.mark.django_db(transaction=True)
def test_an_effect_that_outlasts_its_turn_is_still_recorded():
    answer = threading.Event()

    def pay(amount: int) -> str:
        answer.wait(60)
        return "Paid late."

    agent = payer(pay)
    harness, run = started(agent, tools={"pay": as_effect(timeout=0.05)})
    assert run.stop_reason == "in_doubt"
    answer.set()
    eventually(lambda: run.status == "queued")
    harness.drain()
    assert agent.model.told[0].content == "Paid late."
