"""S3, and the servers that speak it, through boto3.

Beam's file system would open a session for each call, cannot write an empty object, and does not
raise when a copy fails.
"""

import base64
import ctypes
import functools
import hashlib
import importlib.util
import io
import os
from typing import Any, BinaryIO, cast

from tidegate.errors import InputError

SIGN_IN = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to those of an account that may use the "
    "bucket, and AWS_ENDPOINT_URL if the server is not Amazon's."
)
TENSORFLOW_SIGN_IN = (
    "It takes keys from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, the bucket's region from "
    "AWS_REGION, and the server from S3_ENDPOINT if that is set. Check these."
)
BEAM_PLUGIN = f"{__package__}.s3_plugin"
"""Beam takes a plug-in only by its name, and to import this one would load TensorFlow."""

_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT")
_MAX_DELETED_AT_ONCE = 1000
_PART_BYTES = 16 << 20


def open_read(path: str) -> BinaryIO:
    return io.BufferedReader(_open(path, "rb"))


def open_write(path: str) -> BinaryIO:
    return cast(BinaryIO, _open(path, "wb"))


def copy(source: str, target: str) -> None:
    _client().copy(_named(source), **_named(target))


def size(path: str) -> int:
    return int(_head(path)["ContentLength"])


def modified(path: str) -> float:
    return float(_head(path)["LastModified"].timestamp())


def checksum(path: str) -> str:
    return str(_head(path)["ETag"])


def exists(path: str) -> bool:
    try:
        return bool(_head(path))
    except _client().exceptions.ClientError as error:
        if http_status(error) != 404:
            raise
        return False


def sizes(prefix: str) -> dict[str, int]:
    bucket, start = _named(prefix).values()
    pages = _client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start)
    objects = (each for page in pages for each in page.get("Contents", ()))
    return {f"s3://{bucket}/{each['Key']}": each["Size"] for each in objects}


def remove(path: str) -> None:
    paths = list(sizes(path)) if path.endswith("/") else [path]
    for at in range(0, len(paths), _MAX_DELETED_AT_ONCE):
        keys = [{"Key": _named(each)["Key"]} for each in paths[at : at + _MAX_DELETED_AT_ONCE]]
        answer = _client().delete_objects(Bucket=_named(path)["Bucket"], Delete={"Objects": keys})
        for fault in answer.get("Errors", ()):
            raise OSError(f"{fault['Key']} could not be deleted from {path}: {fault['Message']}")


def http_status(error: BaseException) -> int | None:
    if type(error).__name__ in ("NoCredentialsError", "PartialCredentialsError"):
        return 401
    if isinstance(response := getattr(error, "response", None), dict):
        return cast(int | None, response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    # smart_open wraps boto3's errors.
    return http_status(error.__cause__) if error.__cause__ else None


@functools.cache
def load_tensorflow_plugin() -> None:
    """Gives TensorFlow `s3://`."""
    _share_settings()
    _send_md5_with_deletes()
    import tensorflow_io  # noqa: F401

    # The plug-in aborts in a static destructor, which would turn every exit code into 134
    # (github.com/tensorflow/io/issues/1912). So once Python has finished, the process ends at once.
    libc = ctypes.CDLL(None)
    libc.on_exit(libc["_exit"], None)


def _share_settings() -> None:
    """Tells our client, Beam's and TensorFlow's what any was told, each in its own variable."""
    if endpoint := next(filter(None, map(os.environ.get, _ENDPOINTS)), None):
        if not endpoint.startswith(("http://", "https://")):
            raise InputError(f"AWS_ENDPOINT_URL should begin with http:// or https://: {endpoint}")
        os.environ.setdefault("AWS_ENDPOINT_URL_S3", endpoint)
        os.environ.setdefault("S3_ENDPOINT", endpoint)
    # Many servers other than Amazon's know nothing of its newer checksums.
    os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    if region := os.environ.get("AWS_REGION"):
        os.environ.setdefault("AWS_DEFAULT_REGION", region)
    if "AWS_ACCESS_KEY_ID" in os.environ:
        # TensorFlow's client would still ask EC2's metadata server for a region, and wait.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")


@functools.cache
def _send_md5_with_deletes() -> None:
    """MinIO before 2025 demands the header, and boto3 has left it out since 1.36."""
    from botocore import handlers

    def add(request: Any, **_: Any) -> None:
        digest = hashlib.md5(request.body, usedforsecurity=False).digest()
        del request.headers["Content-MD5"]  # A retry is signed again.
        request.headers["Content-MD5"] = base64.b64encode(digest).decode()

    # For every session, since Beam opens its own.
    handlers.BUILTIN_HANDLERS.append(("before-sign.s3.DeleteObjects", add))


def _client() -> Any:
    _share_settings()
    return _client_for(*sorted(pair for pair in os.environ.items() if pair[0].startswith("AWS_")))


@functools.lru_cache(1)
def _client_for(*settings: tuple[str, str]) -> Any:
    if not all(map(importlib.util.find_spec, ("boto3", "smart_open", "tensorflow_io"))):
        raise InputError("s3:// paths need an extra. In the checkout: pip install '.[s3]'")
    import boto3
    import wrapt
    from botocore.config import Config

    # At once if TensorFlow is loaded. Otherwise when it is, since most commands never need it.
    wrapt.register_post_import_hook(lambda _: load_tensorflow_plugin(), "tensorflow")
    _send_md5_with_deletes()
    return boto3.Session().client("s3", config=Config(max_pool_connections=32))


def _open(path: str, mode: str) -> Any:
    client = _client()
    from smart_open import s3

    bucket, key = _named(path).values()
    return s3.open(bucket, key, mode, client=client, min_part_size=_PART_BYTES)


def _head(path: str) -> Any:
    return _client().head_object(**_named(path))


def _named(path: str) -> dict[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}
