"""The types of a tool's arguments and result."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from runner.errors import Invalid
from runner.graph import encoding, sensitive, validation
from runner.graph.actions import Call
from runner.graph.encoding import Json
from runner.graph.exceptions import GraphError


class Signature:
    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.name = name
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters:
            raise GraphError(f"Tool `{name}` must take `call: Call` as its first argument.")
        for parameter in parameters[1:]:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise GraphError(f"Tool `{name}` must name each argument: `{parameter}` cannot be checked or shown.")
        self.parameters = inspect.Signature(parameters[1:])
        try:
            hints = get_type_hints(function, include_extras=True)
            self.types: dict[str, TypeAdapter[Any]] = {
                argument: TypeAdapter(hints.get(argument, Any)) for argument in self.parameters.parameters
            }
            self.result: TypeAdapter[Any] = TypeAdapter(hints.get("return", Any))
        except (NameError, PydanticUserError) as error:
            raise GraphError(f"Tool `{name}` has a type that cannot be stored as JSON: {error}") from error
        if hints.get(parameters[0].name, Call) not in (Call, Any, object):
            raise GraphError(
                f"Tool `{name}` must take `call: Call` as its first argument, before `{parameters[0].name}`."
            )
        self.argument_marks = sensitive.Marks(fields={argument: hints.get(argument) for argument in self.types})
        self.result_marks = sensitive.Marks(hints.get("return"))
        self.returns_nothing = hints.get("return") is type(None)
        for part in (part for part, hint in hints.items() if validation.holds_secret(hint)):
            raise GraphError(f"Tool `{name}` has a secret as `{part}`, which would be stored. Read it inside the tool.")

    def store(self, /, *args: object, **kwargs: object) -> dict[str, Json]:
        """Check the arguments, fill in defaults, and give their stored form."""
        try:
            bound = self.parameters.bind(*args, **kwargs)
        except TypeError as error:
            raise Invalid(f"`{self.name}`: {error}") from None
        bound.apply_defaults()
        stored = self._dump(self.load(bound.arguments))
        again = self._dump(self.load(stored))
        if again != stored and self.digest(again) != self.digest(stored):
            # Or the tool would be given something other than what its reviewer was shown.
            raise GraphError(f"An argument of `{self.name}` changes each time it is validated. Convert it in the node.")
        return stored

    def _dump(self, typed: Mapping[str, Any]) -> dict[str, Json]:
        return {name: _dump(self.types[name], value) for name, value in typed.items()}

    def load(self, stored: Mapping[str, Json]) -> dict[str, Any]:
        sensitive.note(self.argument_marks, stored)
        loaded = {}
        for name, value in stored.items():
            if name not in self.types:
                raise Invalid(f"`{self.name}` has no argument `{name}`.")
            try:
                loaded[name] = _load(self.types[name], value)
            except ValidationError as error:
                raise Invalid.from_validation(error, inside=name) from None
        return loaded

    def digest(self, stored: Mapping[str, Json]) -> str:
        return encoding.digest({name: self.types[name].dump_python(value) for name, value in self.load(stored).items()})

    def store_result(self, result: object) -> Json:
        return _dump(self.result, _load(self.result, result))

    def load_result(self, stored: Json) -> Any:
        """The typed result. One that does not fit is given as it was stored: the call is over either way."""
        sensitive.note(self.result_marks, stored)
        try:
            return _load(self.result, stored)
        except ValidationError:
            return encoding.copy(stored)


def _load(adapter: TypeAdapter[Any], value: object) -> Any:
    return adapter.validate_python(encoding.copy(value), strict=False, by_name=True)


def _dump(adapter: TypeAdapter[Any], value: object) -> Json:
    return adapter.dump_python(value, mode="json", by_alias=False, round_trip=True)
