"""Checking the answer to `ctx.ask` or `ctx.wait`, perhaps in a process that has never run its node."""

import json
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic import TypeAdapter, ValidationError

from runner import registry
from runner.errors import Invalid
from runner.graph import encoding
from runner.graph.encoding import Json
from runner.models import Ticket


def load(adapter: TypeAdapter[Any], answer: Json) -> Any:
    try:
        return adapter.validate_json(encoding.dumps(answer), by_name=True, extra="forbid")
    except ValidationError as error:
        raise Invalid.from_validation(error) from None


def checked(ticket: Ticket, answer: object) -> Json:
    """The answer as it was given: false, 0, "" and {} are answers like any other."""
    given = json.loads(encoding.dumps(encoding.loosely(answer)))
    check(ticket.call.source, ticket.schema, given, "The answer")
    return given


def check(source: str, schema: Json, given: Json, what: str) -> None:
    """By the model if this process has it, and otherwise by the schema that the worker stored."""
    if model := registry.find_model(source):
        load(TypeAdapter(model), given)
    elif problem := best_match(Draft202012Validator(schema).iter_errors(given)):
        place = ".".join(map(str, problem.absolute_path))
        raise Invalid(f"{place or what}: {problem.message}", fields={place: problem.message})
