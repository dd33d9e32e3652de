"""JSON keeps a time's offset but not its zone, without which "a day later" goes wrong when the clocks change.

So a stored state lists its zoned times beside its fields, as `{"$zones": {field: [[zone, *path], ...]}}`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from datetime import datetime
from typing import get_args, get_type_hints
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, BaseModel

from runner.graph.encoding import Json

KEY = "$zones"


def may_hold_times(annotation: object, seen: tuple[object, ...] = ()) -> bool:
    if annotation in (datetime, AwareDatetime):
        return True
    inner: Sequence[object] = get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        inner = [field.annotation for field in annotation.model_fields.values()]
    elif isinstance(annotation, type) and (is_dataclass(annotation) or issubclass(annotation, dict | tuple)):
        try:  # also a TypedDict or a NamedTuple
            inner = list(get_type_hints(annotation).values())
        except NameError:
            return True
    return annotation not in seen and any(may_hold_times(part, (*seen, annotation)) for part in inner)


def note(stored: dict[str, Json], typed: Mapping[str, object]) -> dict[str, Json]:
    """Add the zones of `typed`, which holds some of the same fields as plain Python."""
    found = {name: places for name, value in typed.items() if (places := list(_find(value, stored[name], [])))}
    return stored | {KEY: found} if found else stored


def restore(stored: dict[str, Json]) -> dict[str, Json]:
    """Put the zoned times back, in place."""
    for name, places in stored.pop(KEY, {}).items():
        for zone, *path in places:
            holder: Json = stored
            key: Json = name
            for part in path:
                holder, key = holder[key], part
            holder[key] = datetime.fromisoformat(holder[key]).astimezone(ZoneInfo(zone))
    return stored


def _find(typed: object, stored: Json, path: list[str | int]) -> Iterator[list[str | int]]:
    if isinstance(typed, datetime) and isinstance(typed.tzinfo, ZoneInfo) and typed.tzinfo.key:
        if isinstance(stored, str) and stored.startswith(typed.replace(tzinfo=None).isoformat()):
            yield [typed.tzinfo.key, *path]
    elif isinstance(typed, dict) and isinstance(stored, dict):
        for value, (key, kept) in zip(typed.values(), stored.items(), strict=False):
            yield from _find(value, kept, [*path, key])
    elif isinstance(typed, list | tuple) and isinstance(stored, list):
        for index, (value, kept) in enumerate(zip(typed, stored, strict=False)):
            yield from _find(value, kept, [*path, index])
