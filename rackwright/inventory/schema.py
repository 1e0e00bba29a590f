"""The JSON Schema that editors use to complete and underline cluster.yaml."""

import ast
import functools
import inspect
import itertools
import json
import sys
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from rackwright.blueprints.role import builtin_roles
from rackwright.inventory.load import inventory_model


class _EditorSchema(GenerateJsonSchema):
    """A schema of the inventory as people write it, not as pydantic holds it."""

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        # Defaults are held as seconds and MiB, which is not how they are written.
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        """Describes each key by the docstring under its attribute.

        pydantic can do that as each class is defined, but every command would then start slower.
        """
        result, section = super().model_schema(schema), schema["cls"]
        for kind in reversed(section.__mro__):
            for name, text in _docstrings(kind.__module__).get(kind.__name__, {}).items():
                if field := section.model_fields.get(name):
                    key = result.get("properties", {}).get(field.alias or name, {})
                    # The docstrings are wrapped for the source, and a pop-up has its own width.
                    key["description"] = " ".join(text.split())
        return result

    def list_schema(self, schema: Any) -> JsonSchemaValue:
        """Lets a single value stand for a list of one."""
        listed = super().list_schema(schema)
        return listed if "$ref" in listed["items"] else {"anyOf": [listed, listed["items"]]}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        """Lets a mapping be empty, as when all of its entries are commented out."""
        values = self.generate_inner(schema["values_schema"])
        return {"type": ["object", "null"], "additionalProperties": values}


@functools.cache
def _docstrings(module: str) -> dict[str, dict[str, str]]:
    """The docstrings of the attributes in one of our modules, by class and attribute."""
    found: dict[str, dict[str, str]] = {}
    source = inspect.getsource(sys.modules[module]) if module.startswith("rackwright.") else ""
    for kind in (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)):
        for pair in itertools.pairwise(kind.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                    found.setdefault(kind.name, {})[name] = text
    return found


def schema_text() -> str:
    schema = inventory_model(builtin_roles()).model_json_schema(schema_generator=_EditorSchema)
    # A section that a role brings has no attribute to carry a docstring, so its key takes the
    # description of the section's class.
    for key in schema["properties"].values():
        if "description" not in key:
            section = schema["$defs"][key["$ref"].rpartition("/")[2]]
            key["description"] = " ".join(section.get("description", "").split())
    return json.dumps({"$schema": _EditorSchema.schema_dialect, **schema}, indent=2) + "\n"
