"""JSON schemas that a form can be built from, by a process that may not have the model."""

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

LOCAL_TIME = "date-time-local"


class ForForms(GenerateJsonSchema):
    """Pydantic calls every time a `date-time`, which has an offset, even one that refuses an offset."""

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        usual = super().datetime_schema(schema)
        return usual | {"format": LOCAL_TIME} if schema.get("tz_constraint") == "naive" else usual
