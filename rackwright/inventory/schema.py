"""The JSON Schema that editors use to complete and underline cluster.yaml."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from rackwright.blueprints.role import builtin_roles
from rackwright.inventory.load import inventory_model


class _EditorSchema(GenerateJsonSchema):
    """A schema of the inventory as people write it, not as pydantic holds it."""

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        # Defaults are held as seconds and MiB, which is not how they are written.
        return self.generate_inner(schema["schema"])

    def list_schema(self, schema: Any) -> JsonSchemaValue:
        """Lets a single value stand for a list of one."""
        listed = super().list_schema(schema)
        return listed if "$ref" in listed["items"] else {"anyOf": [listed, listed["items"]]}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        """Lets a mapping be empty, as when all of its entries are commented out."""
        values = self.generate_inner(schema["values_schema"])
        return {"type": ["object", "null"], "additionalProperties": values}


def schema_text() -> str:
    schema = inventory_model(builtin_roles()).model_json_schema(schema_generator=_EditorSchema)
    # A section that a role brings has no attribute to carry a docstring, so its key takes the
    # description of the section's class.
    for key in schema["properties"].values():
        if "description" not in key:
            section = schema["$defs"][key["$ref"].rpartition("/")[2]]
            key["description"] = section.get("description", "")
    # The docstrings are wrapped for the source, and a pop-up has a width of its own.
    for section in (schema, *schema["$defs"].values()):
        for key in section.get("properties", {}).values():
            if "description" in key:
                key["description"] = " ".join(key["description"].split())
    return json.dumps({"$schema": _EditorSchema.schema_dialect, **schema}, indent=2) + "\n"
