"""A graph that stops where a test tells it to, so that a race can be staged in order across processes.

What it does is appended to the file `NAME.ledger`. At the place named by `hold`, the first worker to arrive writes its
process id to `NAME.held`, and waits for `NAME.go` to exist.
"""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from runner import END, START, Allow, Graph, Rule, effect, observation


class Script(BaseModel):
    name: str
    hold: str = ""
    ask_within: float | None = None  # seconds to decide; None asks nobody
    sleep: float = 0
    fork: bool = False
    draft: str = ""
    results: list[str] = []


def note(name, line):
    with Path(f"{name}.ledger").open("a") as ledger:
        ledger.write(f"{line}\n")


def is_first(name, mark):
    draft = Path(f"{name}.{os.getpid()}.{time.monotonic_ns()}")
    draft.write_text(str(os.getpid()))
    try:
        os.link(draft, f"{name}.{mark}")
    except FileExistsError:
        return False
    return True


def reach(place, name, hold):
    if hold == f"kill at {place}":
        os.kill(os.getpid(), signal.SIGKILL)
    if hold == place and is_first(name, "held"):
        while not Path(f"{name}.go").exists():
            time.sleep(0.02)


@observation
def think(call, name: str) -> str:
    note(name, "model")
    return f"draft {time.monotonic_ns()}"


@effect(timeout=float(os.environ.get("STAGED_TIMEOUT", "600")))
def send(call, name: str, what: str, hold: str) -> str:
    note(name, what)
    reach(what, name, hold)
    return f"{what} sent"


def rule(call, name, hold, ask_within):
    reach("rule", name, hold)
    return Allow() if ask_within is None else Rule("finance", expires_in=timedelta(seconds=ask_within))


@effect(approval=rule)
def pay(call, name: str, hold: str, ask_within: float | None) -> str:
    note(name, "pay")
    return "paid"


def work(state, ctx):
    draft = ctx.run(think(state.name))
    order = ["letter", "email"] if Path(f"{state.name}.sent").exists() else ["email", "letter"]
    sent = {what: ctx.run(send(state.name, what, state.hold)) for what in order}
    Path(f"{state.name}.sent").touch()  # from now on, the node makes its calls in another order
    reach("node", state.name, state.hold)
    ctx.sleep(timedelta(seconds=state.sleep))
    return {
        "draft": draft,
        "results": [sent["email"], sent["letter"], ctx.run(pay(state.name, state.hold, state.ask_within))],
    }


def sibling(state, ctx):
    reach("sibling", state.name, state.hold)


graph = Graph("staged", Script)
graph.add_node(work)
graph.add_node(sibling)
graph.add_conditional_edges(START, lambda state: ["work", "sibling"] if state.fork else "work", ["work", "sibling"])
graph.add_edge("work", END)
graph.add_edge("sibling", END)
