"""What a state model's schema allows the runner to skip. Whatever is not recognised here takes the long way."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

_REBUILT = frozenset(
    {"none", "bool", "int", "float", "decimal", "str", "date", "time", "datetime", "timedelta", "uuid", "literal"}
    | {"enum", "nullable", "union", "list", "tuple", "set", "frozenset", "dict", "default", "definition-ref"}
    | {"model", "model-fields", "model-field", "typed-dict", "typed-dict-field"}
)
_NO_SCHEMAS = ("metadata", "default", "expected", "members", "serialization", "config")


def rebuilt_fields(model: type[BaseModel]) -> set[str]:
    """Those that validation builds afresh at every depth, with none of the user's code seeing the input."""
    shared = model.__pydantic_core_schema__.get("definitions", [])
    return {name for name, field in _independent_fields(model).items() if all(map(_rebuilds, _parts([field, shared])))}


def open_lists(model: type[BaseModel]) -> set[str]:
    """Lists that are valid, and are stored, item by item: neither their length nor another field has a say."""
    fields = _independent_fields(model).items()
    schemas = {name: field["schema"] for name, field in fields if not field.get("serialization_exclude_if")}
    bare = {name: schema["schema"] if _is_only(schema, "default") else schema for name, schema in schemas.items()}
    return {name for name, schema in bare.items() if _is_only(schema, "list")}


def _independent_fields(model: type[BaseModel]) -> Mapping[str, Any]:
    """The fields' schemas, or none if any code is shown more than one field."""
    whole: Any = model.__pydantic_core_schema__
    schema = whole["schema"] if whole["type"] == "definitions" else whole
    if schema["type"] != "model" or schema["schema"]["type"] != "model-fields":
        return {}
    if (
        any(map(schema.get, ("post_init", "custom_init", "serialization")))
        or model.__pydantic_decorators__.field_serializers
    ):
        return {}
    return {} if any(part["type"] == "with-info" for part in _parts(whole)) else schema["schema"]["fields"]


def _is_only(schema: Mapping[str, Any], kind: str) -> bool:
    harmless = {
        "type",
        "schema",
        "items_schema",
        "metadata",
        "default",
        "default_factory",
        "default_factory_takes_data",
    }
    return schema["type"] == kind and schema.keys() <= harmless


def _rebuilds(part: Mapping[str, Any]) -> bool:
    extras = (part.get("extra_behavior"), part.get("config", {}).get("extra_fields_behavior"))
    return part["type"] in _REBUILT and "allow" not in extras and not part.get("custom_init")


def _parts(schema: object) -> Iterator[Mapping[str, Any]]:
    if isinstance(schema, list | tuple):
        for item in schema:
            yield from _parts(item)
    elif isinstance(schema, dict):
        is_schema = isinstance(schema.get("type"), str)  # or else a table of fields, which may have any names
        if is_schema:
            yield schema
        yield from _parts([value for key, value in schema.items() if not (is_schema and key in _NO_SCHEMAS)])
