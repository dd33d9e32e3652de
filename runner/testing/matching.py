"""Comparing what a scenario expects with a typed or stored value."""

import json
from collections.abc import Mapping
from dataclasses import is_dataclass
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from runner.graph import encoding

ABSENT = "(no such field)"


def matches(expected: object, actual: object) -> bool:
    """A mapping names only the fields that matter, a list names every item, and `...` is anything."""
    if expected is ...:
        return True
    if isinstance(expected, Mapping):
        known = _fields(actual)
        if known is None or (known and not expected):
            return False
        return all(name in known and matches(part, known[name]) for name, part in expected.items())
    if isinstance(expected, list | tuple):
        return isinstance(actual, list | tuple) and len(expected) == len(actual) and all(map(matches, expected, actual))
    if isinstance(expected, bool) or isinstance(actual, bool):
        return expected is actual
    if isinstance(expected, Decimal) or isinstance(actual, Decimal):
        try:
            return Decimal(str(expected)) == Decimal(str(actual))
        except ArithmeticError:
            return False
    return bool(expected == actual or encoding.loosely(expected) == encoding.loosely(actual))


def narrowed(actual: object, expected: object) -> object:
    """`actual` without the fields that `expected` does not ask about."""
    if isinstance(expected, Mapping) and expected and (known := _fields(actual)) is not None:
        return {name: narrowed(known.get(name, ABSENT), part) for name, part in expected.items()}
    if isinstance(expected, list | tuple) and expected and isinstance(actual, list | tuple):
        return [narrowed(item, expected[min(index, len(expected) - 1)]) for index, item in enumerate(actual)]
    return actual


def show(value: object) -> str:
    if value is ...:
        return "..."
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name}: {show(part)}" for name, part in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    return json.dumps(encoding.loosely(value), ensure_ascii=False)


def _fields(value: object) -> Mapping[Any, object] | None:
    if isinstance(value, BaseModel) or is_dataclass(value):
        return vars(value)
    return value if isinstance(value, Mapping) else None
