"""What a graph's checks are shown of a run."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

S = TypeVar("S", bound=BaseModel)


@dataclass(frozen=True)
class Effect:
    tool: str
    args: dict[str, Any]
    status: str
    signers: tuple[str, ...]


@dataclass(frozen=True)
class Trajectory(Generic[S]):
    """A run as it is stored, at the moment when it waits for a person or ends."""

    status: str
    stop_reason: str
    state: S
    route: tuple[str, ...]  # the nodes that have finished, in order
    checkpoints: int
    effects: tuple[Effect, ...]
    open_tickets: int
