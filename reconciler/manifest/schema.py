"""The manifest's JSON Schema, for editors. It is never stricter than `recon validate`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from reconciler.deployment import Deployment
from reconciler.engine import Model, Task
from reconciler.engine.model import Field, alternatives
from reconciler.engine.registry import all_kinds
from reconciler.manifest.loader import LIBRARY_ONLY
from reconciler.views.reference import description, field_notes

Schema = dict[str, Any]

_VARIABLE: Schema = {"type": "string", "pattern": r"\$\{\{"}
_SCALARS: Mapping[Any, Schema] = {
    str: {"type": ["string", "number", "boolean"]},
    int: {"type": ["integer", "string"], "pattern": r"^-?\d+$"},
    float: {"type": ["number", "string"], "pattern": r"^-?[\d.]+$"},
    bool: {"enum": [True, False, "true", "false"]},
}


def manifest_schema() -> Schema:
    builder = _Builder()
    kinds = list(all_kinds())
    task = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": [kind.__name__ for kind in kinds]}},
        "allOf": [
            {
                "if": {"required": ["kind"], "properties": {"kind": {"const": kind.__name__}}},
                "then": builder.model(kind),
            }
            for kind in kinds
        ],
    }
    sections = {name: builder.field(field) for name, field in Deployment.fields().items() if name not in LIBRARY_ONLY}
    sections["tasks"] = {"type": ["array", "null"], "items": task, "description": Deployment.fields()["tasks"].doc}
    sections["variables"] = {
        "type": ["object", "null"],
        "description": "Defaults, which --var and --var-file override.",
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "recon manifest",
        "type": "object",
        "properties": sections,
        "additionalProperties": False,
        "definitions": builder.definitions,
    }


class _Builder:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def model(self, model: type[Model]) -> Schema:
        if (name := model.__name__) not in self.definitions:
            self.definitions[name] = {}
            fields = model.fields()
            kind = {"kind": {"const": name, "description": description(model)}} if issubclass(model, Task) else {}
            self.definitions[name] = {
                "type": "object",
                "description": description(model),
                "properties": kind | {field.name: self.field(field) for field in fields.values()},
                "required": [field.name for field in fields.values() if field.mandatory],
                "additionalProperties": False,
            }
        return {"$ref": f"#/definitions/{name}"}

    def field(self, field: Field) -> Schema:
        return {"description": field_notes(field), "anyOf": [*self._options(field.types), {"type": "null"}]}

    def _options(self, hints: tuple[Any, ...]) -> list[Schema]:
        options: list[Schema] = []
        for hint in hints:
            origin, arguments = get_origin(hint), get_args(hint)
            if origin is Literal:
                options.append({"enum": list(arguments)})
            elif origin in (list, Sequence):
                items = alternatives(arguments[0])
                options.append({"type": "array", "items": {"anyOf": self._options(items)}})
                options += [{"type": "string"}] if str in items else []
            elif origin in (dict, Mapping):
                options.append(
                    {"type": "object", "additionalProperties": {"anyOf": self._options(alternatives(arguments[1]))}}
                )
            elif isinstance(hint, type) and issubclass(hint, Model):
                options += [] if hint is Task else [self.model(hint)]
            else:
                options.append(_SCALARS.get(hint, {}))
        return [*options, _VARIABLE]
