"""A checkpoint's changes as rows of before and after."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from runner.graph import encoding, zones
from runner.graph.changes import Changes


@dataclass(frozen=True)
class Change:
    path: str
    verb: str  # set, append or drop
    after: Any = None
    before: Any = None

    @property
    def had_value(self) -> bool:
        return self.before not in (None, "", [], {})


def follow(known: dict[str, Any], changes: Changes, prefix: str = "") -> Iterator[Change]:
    """Keeps `known` up with the changes. Both are masked, so a value may lack the shape that its change expects."""
    for key, change in changes.items():
        before = known.get(key)
        if key == zones.KEY:
            continue
        if "edit" in change:
            known[key] = before if isinstance(before, dict) else {}
            yield from follow(known[key], change["edit"], f"{prefix}{key}.")
        elif "append" in change:
            if type(before) is type(change["append"]):
                known[key] += change["append"]
            yield Change(prefix + key, "append", change["append"])
        elif "set" in change:
            known[key] = encoding.copy(change["set"])
            yield Change(prefix + key, "set", change["set"], before)
        else:
            yield Change(prefix + key, "drop", before=known.pop(key, None))
