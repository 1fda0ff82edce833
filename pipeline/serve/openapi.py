"""The OpenAPI document. It is made on request, since its inputs change with the version."""

from typing import Any

from tidegate.pipeline.serve.version import Version
from tidegate.records.manifest import DEFAULT_SIGNATURE, TEXT_SIGNATURE

_BYTES = {"type": "object", "properties": {"b64": {"type": "string"}}, "required": ["b64"]}


def document(name: str, version: Version) -> dict[str, Any]:
    path, found = f"/v1/models/{name}", {"200": {"description": "As TensorFlow Serving gives it"}}
    predict = {
        "summary": "Predict",
        "requestBody": {
            "required": True,
            **_json(schema=_schema(version), examples=_examples(version)),
        },
        "responses": {
            "200": {
                "description": "An answer for each example",
                **_json(example=version.example_answer),
            },
            "400": {"description": "`error` names the field that is wrong"},
            "413": {"description": "The request is too large"},
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": name, "version": str(version.number)},
        "paths": {
            f"{path}:predict": {"post": predict},
            path: {"get": {"summary": "Status", "responses": found}},
            f"{path}/metadata": {"get": {"summary": "Signatures", "responses": found}},
        },
    }


def _schema(version: Version) -> dict[str, Any]:
    def of_signature(signature: str) -> dict[str, Any]:
        values = {
            name: {"type": "number"} if is_number else {"oneOf": [{"type": "string"}, _BYTES]}
            for name, is_number in version.signatures[signature].items()
        }
        columns = _object({name: _list(value) for name, value in values.items()})
        properties = {
            "signature_name": {"const": signature},
            "instances": _list(_object(values)),
            "inputs": columns,
        }
        required = [] if signature == DEFAULT_SIGNATURE else ["signature_name"]
        return {
            "title": signature,
            "type": "object",
            "properties": properties,
            "required": required,
        }

    return {"oneOf": list(map(of_signature, version.signatures))}


def _examples(version: Version) -> dict[str, Any]:
    row = version.example
    bodies: dict[str, Any] = {
        "By row": {"instances": [row]},
        "By column": {"inputs": {name: [value] for name, value in row.items()}},
    }
    if TEXT_SIGNATURE in version.signatures:
        texts = {
            name: value if isinstance(value, dict) else str(value) for name, value in row.items()
        }
        bodies["As text"] = {"signature_name": TEXT_SIGNATURE, "instances": [texts]}
    return {title: {"value": body} for title, body in bodies.items()}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": 1}


def _json(**media: Any) -> dict[str, Any]:
    return {"content": {"application/json": media}}
