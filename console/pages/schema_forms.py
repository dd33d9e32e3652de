"""A form for any Pydantic model, from its JSON schema. It only gathers values: the model itself checks them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils import timezone

from runner.errors import Invalid, SignoffError

WHOLE = "_answer"
PLAINER = {"Field required": "Fill this in.", "Input should be a valid decimal": "Write a number such as 1250.50."}
LONG_TEXT = 500
SCALARS = {"string", "number", "integer"}


@dataclass
class Field:
    name: str
    label: str
    widget: str  # text, number, date, datetime-local, textarea, select, lines or json
    required: bool
    hint: str = ""
    choices: list[tuple[str, object]] = field(default_factory=list)  # what is shown, and what it stands for
    value: str = ""
    error: str = ""
    kind: str = ""  # its JSON type, unless it has several

    @property
    def input_name(self) -> str:
        return f"field-{self.name}"


def fields_of(schema: Mapping[str, Any]) -> list[Field]:
    """A schema with no named fields, such as that of a number, gets one field for the whole."""
    whole = _plain(schema, schema)
    if "properties" not in whole:
        return [_field(WHOLE, whole | {"description": ""}, required=whole.get("type") != "string")]
    required = whole.get("required", ())
    return [_field(name, _plain(part, schema), name in required) for name, part in whole["properties"].items()]


def read(fields: Sequence[Field], posted: Mapping[str, Any]) -> Any:
    """The values that were filled in. The fields keep what was typed, for showing the form again."""
    for each in fields:
        each.value = str(posted.get(each.input_name, "")).replace("\r\n", "\n")
    values = {each.name: _value(each) for each in fields if each.value.strip()}
    return values.get(WHOLE, "") if [each.name for each in fields] == [WHOLE] else values


def place(error: SignoffError, fields: Sequence[Field]) -> str:
    """Put each problem beside its field, and return what to say above the form."""
    unplaced = []
    for path, problem in (error.fields if isinstance(error, Invalid) else {}).items():
        if owner := next((each for each in fields if each.name == path.partition(".")[0]), None):
            owner.error = PLAINER.get(problem, problem) if path == owner.name else problem
        else:
            unplaced.append(problem)
    return " ".join(unplaced) or ("Check the marked fields." if any(each.error for each in fields) else error.message)


def _plain(part: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Without references and nulls. Of a union, such as a decimal's number or text, the first type stands for all."""
    plain = dict(part)
    if options := [option for option in plain.pop("anyOf", ()) if option.get("type") != "null"]:
        plain = options[0] | plain | {"is_union": len(options) > 1}
    if reference := plain.pop("$ref", None):
        plain = schema["$defs"][reference.rpartition("/")[2]] | plain
    return plain


def _field(name: str, part: Mapping[str, Any], required: bool) -> Field:
    made = Field(name, name.replace("_", " ").strip().capitalize(), "json", required, part.get("description", ""))
    kind = part.get("type", "object" if "oneOf" in part else "string")
    if kind == "boolean":
        made.widget, made.choices = "select", [("Yes", True), ("No", False)]
    elif "enum" in part or "const" in part:
        made.widget, made.choices = "select", [(str(value), value) for value in part.get("enum") or [part["const"]]]
    elif kind in ("number", "integer"):
        made.widget, made.kind = "number", "" if part.get("is_union") else kind
    elif kind == "string":
        by_format = {"date": "date", "date-time": "datetime-local"}.get(part.get("format", ""))
        made.widget = by_format or ("textarea" if part.get("maxLength", 0) > LONG_TEXT else "text")
    elif kind == "array" and part.get("items", {}).get("type") in SCALARS:
        made.widget, made.hint = "lines", f"{made.hint} One on each line.".strip()
        made.kind = part["items"]["type"]
    else:
        made.hint = f"{made.hint} As JSON.".strip()
    return made


def _value(each: Field) -> object:
    match each.widget:
        case "select":
            return dict(each.choices).get(each.value, each.value)
        case "lines":
            return [_typed(line.strip(), each.kind) for line in each.value.splitlines() if line.strip()]
        case "json":
            try:
                return json.loads(each.value)
            except (ValueError, RecursionError):
                raise Invalid(f"{each.label} is not JSON.", fields={each.name: "This is not JSON."}) from None
        case "number":
            return _typed(each.value, each.kind)
        case "datetime-local":
            return _in_reader_zone(each.value)
        case _:
            return each.value


def _typed(text: str, kind: str) -> object:
    """A number where the schema wants one. Text that is none is left for the model to name as the fault."""
    try:
        number = {"integer": int, "number": float}[kind](text)
    except (KeyError, ValueError):
        return text
    if isinstance(number, float) and not math.isfinite(number):
        raise Invalid(f"{text} is not a number that can be used.")
    return number


def _in_reader_zone(text: str) -> object:
    try:
        return timezone.make_aware(datetime.fromisoformat(text)).isoformat()
    except ValueError:
        return text
