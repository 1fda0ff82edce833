"""TensorFlow Serving's routes for status, metadata and predict."""

import asyncio
import json
from concurrent.futures import Executor
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tidegate.pipeline.result import Result
from tidegate.pipeline.serve import openapi, stalls
from tidegate.pipeline.serve.following import Follower
from tidegate.pipeline.serve.protocol import RequestError
from tidegate.pipeline.serve.version import Version

_JSON = "application/json"


def application(name: str, follower: Follower, workers: Executor, most_bytes: int) -> FastAPI:
    # FastAPI's own page would fetch its scripts from another host.
    page = {"docExpansion": "full", "tryItOutEnabled": True}
    app = FastAPIOffline(title=name, redoc_url=None, swagger_ui_parameters=page)
    app.openapi = lambda: openapi.document(name, follower.version)  # type: ignore[method-assign]

    def asked(request: Request) -> Version:
        path, version = request.path_params, follower.version
        if path["name"] != name:
            raise RequestError(f'This server has only the model "{name}".', 404)
        if path.get("number", str(version.number)) != str(version.number):
            raise RequestError(f"Only version {version.number} is in service.", 404)
        return version

    async def status(request: Request) -> Response:
        entry = {
            "version": str(asked(request).number),
            "state": "AVAILABLE",
            "status": {"error_code": "OK", "error_message": ""},
        }
        return _response({"model_version_status": [entry]})

    async def metadata(request: Request) -> Response:
        version = asked(request)
        spec = {"name": name, "signature_name": "", "version": str(version.number)}
        signatures = {"signature_def": {"signature_def": version.describe_signatures()}}
        return _response({"model_spec": spec, "metadata": signatures})

    async def predict(request: Request) -> Response:
        body = await _body(request, most_bytes)
        answer = await asyncio.wrap_future(workers.submit(asked(request).answer, body))
        return Response(answer, media_type=_JSON)

    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, RequestError):
            return _response({"error": str(error)}, error.status)
        if isinstance(error, HTTPException):
            hint = f"POST to /v1/models/{name}:predict, or open /docs."
            return _response({"error": f"{error.detail}. {hint}"}, error.status_code)
        return _response({"error": Result.of_error(error).reasons[0]}, 500)

    for path in ("/v1/models/{name}", "/v1/models/{name}/versions/{number}"):
        app.add_route(f"{path}:predict", predict, ["POST"])
        app.add_route(f"{path}/metadata", metadata, ["GET"])
        app.add_route(path, status, ["GET"])
    for kind in (RequestError, HTTPException, Exception):
        app.add_exception_handler(kind, explain)
    return app


async def _body(request: Request, most: int) -> bytes:
    """A chunked request declares no length, so its bytes are counted as they come."""
    body, declared = bytearray(), int(request.headers.get("content-length", 0))
    try:
        if declared <= most:
            async for chunk in stalls.in_time(request.stream()):
                body += chunk
                if len(body) > most:
                    break
    except ClientDisconnect:
        raise RequestError("The request was cut short.") from None
    except asyncio.TimeoutError:
        body.clear()  # The error's traceback would keep it until the next collection.
        raise RequestError("The request's body stalled. Send it again.", 408) from None
    if max(declared, len(body)) > most:
        raise RequestError(
            f"The request is over {most:,} bytes. Send fewer examples, or raise --max-request-mb.",
            413,
        )
    return bytes(body)


def _response(content: dict[str, Any], status: int = 200) -> Response:
    headers = {"connection": "close"} if status == 408 else None
    return Response(json.dumps(content), status, headers, _JSON)
