"""The JSON Schema of pulsemap/v1, for editors. `make schema` writes it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from pulsemap.manifests.app import MANIFEST_KINDS

_SCALAR = {"type": ["string", "number", "boolean"]}


class _AsPeopleWrite(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if value is not None}

    def dict_schema(self, schema: Any) -> dict[str, Any]:
        described = super().dict_schema(schema)
        if described.get("additionalProperties") == {"type": "string"}:
            described["additionalProperties"] = _SCALAR  # A label may be typed as true or 1.10.
        return described


def schema() -> dict[str, Any]:
    """Returns the schema. It has only the usual spellings, so an editor offers each key once."""
    refs, whole = models_json_schema(
        [(model, "validation") for model in MANIFEST_KINDS.values()],
        schema_generator=_AsPeopleWrite,
    )
    definitions = whole["$defs"]
    for model in MANIFEST_KINDS.values():
        definitions[model.__name__]["properties"]["status"] = {"description": "Ignored."}
    for metadata in ("Metadata", "StackWide"):
        definitions[metadata]["properties"]["annotations"] = {"type": "object"}
    return {
        "$schema": _AsPeopleWrite.schema_dialect,
        "title": "A pulsemap manifest",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "properties": {"kind": {"enum": list(MANIFEST_KINDS)}},
        "allOf": [
            {
                "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
                "then": refs[model, "validation"],
            }
            for kind, model in MANIFEST_KINDS.items()
        ],
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
