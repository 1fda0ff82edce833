"""The HTTP side: TensorFlow Serving's routes, their time limits, and their OpenAPI document."""

import asyncio
import json
import time
from concurrent.futures import Executor
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Receive
from uvicorn.protocols.http.h11_impl import H11Protocol

from tidegate.errors import message_of
from tidegate.pipeline.serve.protocol import RequestError
from tidegate.pipeline.serve.version import LoadedVersion, VersionWatcher
from tidegate.records.manifest import DEFAULT_SIGNATURE, TEXT_SIGNATURE

_JSON = "application/json"
# Time limits on receiving a request. Uvicorn has one only between requests.
STALL_SECONDS = 20.0
_MIN_BYTES_PER_SECOND = 10_000
_SMALL_BYTES = 4096
_BYTES = {"type": "object", "properties": {"b64": {"type": "string"}}, "required": ["b64"]}


def application(name: str, watcher: VersionWatcher, workers: Executor, max_bytes: int) -> FastAPI:
    # FastAPI's own page would fetch its scripts from another host.
    page = {"docExpansion": "full", "tryItOutEnabled": True}
    app = FastAPIOffline(title=name, redoc_url=None, swagger_ui_parameters=page)
    app.openapi = lambda: _openapi(name, watcher.version)  # type: ignore[method-assign]

    def version_of(request: Request) -> LoadedVersion:
        path, version = request.path_params, watcher.version
        if path["name"] != name:
            raise RequestError(f'This server has only the model "{name}".', 404)
        if path.get("number", str(version.number)) != str(version.number):
            raise RequestError(f"Only version {version.number} is in service.", 404)
        return version

    async def status(request: Request) -> Response:
        entry = {
            "version": str(version_of(request).number),
            "state": "AVAILABLE",
            "status": {"error_code": "OK", "error_message": ""},
        }
        return _response({"model_version_status": [entry]})

    async def metadata(request: Request) -> Response:
        version = version_of(request)
        spec = {"name": name, "signature_name": "", "version": str(version.number)}
        signatures = {"signature_def": {"signature_def": version.describe_signatures()}}
        return _response({"model_spec": spec, "metadata": signatures})

    async def predict(request: Request) -> Response:
        body = await _body(request, max_bytes)
        return Response(await _answer(version_of(request), body, workers), media_type=_JSON)

    async def on_error(request: Request, error: Exception) -> Response:
        if isinstance(error, RequestError):
            return _response({"error": str(error)}, error.status)
        if isinstance(error, HTTPException):
            hint = f"POST to /v1/models/{name}:predict, or open /docs."
            return _response({"error": f"{error.detail}. {hint}"}, error.status_code)
        return _response({"error": message_of(error)}, 500)

    for path in ("/v1/models/{name}", "/v1/models/{name}/versions/{number}"):
        app.add_route(f"{path}:predict", predict, ["POST"])
        app.add_route(f"{path}/metadata", metadata, ["GET"])
        app.add_route(path, status, ["GET"])
    for kind in (RequestError, HTTPException, Exception):
        app.add_exception_handler(kind, on_error)
    return app


async def _answer(version: LoadedVersion, body: bytes, workers: Executor) -> bytes:
    """A quick answer comes sooner than a request is handed to a worker and back. A slow one
    would hold up every other client, and the health checks."""
    if len(body) > _SMALL_BYTES:
        return await asyncio.wrap_future(workers.submit(version.predict, body))
    if version.is_quick(request := version.parse(body)):
        return version.answer(request)
    return await asyncio.wrap_future(workers.submit(version.answer, request))


async def _body(request: Request, max_bytes: int) -> bytes:
    """A chunked request declares no length, so its bytes are counted as they come."""
    declared = int(request.headers.get("content-length", 0))
    body = await received(request.receive, max_bytes) if declared <= max_bytes else b""
    if max(declared, len(body)) > max_bytes:
        raise RequestError(
            f"The request is over {max_bytes:,} bytes. "
            "Send fewer examples, or raise --max-request-mb.",
            413,
        )
    return body


def _response(content: dict[str, Any], status: int = 200) -> Response:
    headers = {"connection": "close"} if status == 408 else None
    return Response(json.dumps(content), status, headers, _JSON)


async def received(receive: Receive, max_bytes: int) -> bytes:
    """Stops once past `max_bytes`. Raises if the body pauses for `STALL_SECONDS`, or trickles."""
    body, deadline = bytearray(), time.monotonic() + STALL_SECONDS
    while True:
        try:
            message = await asyncio.wait_for(receive(), deadline - time.monotonic())
        except asyncio.TimeoutError:
            body.clear()  # The error's traceback would keep it until the next collection.
            raise RequestError("The request's body stalled. Send it again.", 408) from None
        if message["type"] == "http.disconnect":
            raise RequestError("The request was cut short.")
        body += (chunk := message["body"])
        if not message["more_body"] or len(body) > max_bytes:
            return bytes(body)
        deadline = min(
            deadline + len(chunk) / _MIN_BYTES_PER_SECOND, time.monotonic() + STALL_SECONDS
        )


class Protocol(H11Protocol):
    """Drops a connection that stalls where no route sees it: in headers, or in a refused body."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(STALL_SECONDS, transport.abort)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is None or self.cycle.response_complete:
            self._timer = self._timer or self.loop.call_later(STALL_SECONDS, self.transport.abort)
        elif self._timer:
            self._timer.cancel()
            self._timer = None


def _openapi(name: str, version: LoadedVersion) -> dict[str, Any]:
    """It is made on request, since the inputs change with the version."""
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
                **_json(example=version.example_response),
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


def _schema(version: LoadedVersion) -> dict[str, Any]:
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


def _examples(version: LoadedVersion) -> dict[str, Any]:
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
