"""The plant file as a JSON Schema, for completion and checking in an editor."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from stgraph.plant.description import PlantFile


class _AsTyped(GenerateJsonSchema):
    """Describes what people type, where pydantic would describe what it is parsed into."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number", "boolean"]}  # an editor reads the tags 010 and NO as these

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["number", "string"]}  # distances have units

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "integer"], "examples": ["90s", "5min", "1.5h"]}

    def list_schema(self, schema: Any) -> JsonSchemaValue:
        many = super().list_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def model_fields_schema(self, schema: Any) -> JsonSchemaValue:
        return super().model_fields_schema(schema) | {"additionalProperties": False}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [self.generate_inner(schema["schema"]), {"type": "null"}]}


def json_schema() -> JsonSchemaValue:
    return {"$schema": _AsTyped.schema_dialect} | PlantFile.model_json_schema(schema_generator=_AsTyped)
