"""Writes docs/configuration.md from the config model: `make docs`."""

import ast
import inspect
import itertools
import json
from collections.abc import Iterator
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from tidegate.config import INFERRED_KEYS, Config
from tidegate.config.section import Section

Schema = dict[str, Any]

_INTRODUCTION = """\
# Configuration

One YAML file describes a job. A key that tidegate does not know is an error, and a setting that
the chosen model does not use is ignored with a warning. Paths are relative to the file.

`--set key=value` overrides any setting, as in `--set train.epochs=5` or
`--set 'model.hidden_units=[128, 64]'`. `--set data.eval=null` removes one, and for a setting that
would then be inferred, such as `data.split_by`, it means none. A path given this way is relative to
the working directory.

`make docs` writes this page from the config model, and a test holds the two equal.
"""
_TYPES = {"string": "text", "boolean": "true or false", "integer": "integer", "number": "number"}


class _WithDocstrings(GenerateJsonSchema):
    """Pydantic's `use_attribute_docstrings` would parse the source in every command's start."""

    def model_schema(self, schema: ModelSchema) -> Schema:
        described, section = super().model_schema(schema), schema["cls"]
        for base in reversed(section.__mro__):
            for name, text in _docstrings(base) if issubclass(base, Section) else ():
                if field := section.model_fields.get(name):
                    described["properties"][field.alias or name]["description"] = text
        return described


def _docstrings(section: type[Section]) -> Iterator[tuple[str, str]]:
    (definition,) = ast.parse(inspect.getsource(section)).body
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, text


def reference() -> str:
    schema = Config.model_json_schema(schema_generator=_WithDocstrings)
    definitions = schema["$defs"]
    top: Schema = {**schema, "properties": {}}
    sections = {"The job": ("", top)}
    for name, field in schema["properties"].items():
        if nested := _nested(field, definitions):
            sections[f"`{name}`"] = (f"{name}{nested[0]}.", nested[1])
        else:
            top["properties"][name] = field
    lines = [_INTRODUCTION]
    for title, (prefix, section) in sections.items():
        about = schema["properties"].get(title.strip("`"), {}).get("description")
        lines += [f"## {title}\n", *([f"{_one_line(about)}\n"] if about else [])]
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        lines += [*_rows(prefix, section, definitions), ""]
    return "\n".join(lines)


def _rows(prefix: str, section: Schema, definitions: Schema) -> Iterator[str]:
    for name, field in section["properties"].items():
        nested = _nested(field, definitions)
        default = field.get("default")
        shown = "" if nested or default in (None, [], {}) else _literal(default)
        if name in section.get("required", ()) and prefix:
            shown = "required"
        if f"{prefix}{name}" in INFERRED_KEYS:
            shown = "[inferred](tables.md#what-is-inferred)"
        value = _value(field)
        yield f"| `{prefix}{name}` | {value} | {shown} | {_one_line(field['description'])} |"
        if nested:
            yield from _rows(f"{prefix}{name}{nested[0]}.", nested[1], definitions)


def _nested(field: Schema, definitions: Schema) -> tuple[str, Schema] | None:
    """The section that a field holds, and how a key spells the way there."""
    if "$ref" in field:
        return "", definitions[field["$ref"].rpartition("/")[2]]
    inner = [("", option) for option in field.get("anyOf", ())]
    inner += [("[]", field.get("items")), (".NAME", field.get("additionalProperties"))]
    for step, option in inner:
        if isinstance(option, dict) and (found := _nested(option, definitions)):
            return step + found[0], found[1]
    return None


def _value(field: Schema) -> str:
    match field:
        case {"anyOf": options}:
            return " or ".join(_value(o) for o in options if o.get("type") != "null")
        case {"const": constant}:
            return _literal(constant)
        case {"enum": choices}:
            return ", ".join(map(_literal, choices))
        case {"$ref": _}:
            return "section"
        case {"type": "array"}:
            return "list"
        case {"type": "object"}:
            return "map"
    return _TYPES[field["type"]]


def _literal(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    print(reference(), end="")
