"""Cloud Storage, through Beam's file system."""

import glob
import warnings
from typing import Any, BinaryIO, cast

SIGN_IN = (
    "Sign in (`gcloud auth application-default login`), or give the account a role on the bucket."
)
TENSORFLOW_SIGN_IN = (
    "It takes a user's login, a service account's key or the machine's own account (Workload "
    "Identity on GKE), but no federated or impersonated credentials. Use one of the three."
)


def _beam() -> Any:
    # Each of Google's libraries would say on import that Python 3.10 is old, which TFX demands.
    warnings.filterwarnings("ignore", "You are using a.* Python version", FutureWarning)
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def open_read(path: str) -> BinaryIO:
    return cast(BinaryIO, _beam().open(path, compression_type="uncompressed"))


def open_write(path: str) -> BinaryIO:
    return cast(BinaryIO, _beam().create(path, compression_type="uncompressed"))


def copy(source: str, target: str) -> None:
    _beam().copy([source], [target])


def size(path: str) -> int:
    return int(_beam().get_filesystem(path).size(path))


def modified(path: str) -> float:
    """Beam's own answer is an hour early wherever it is summer time."""
    _beam()
    from apache_beam.io.gcp import gcsio

    bucket, name = gcsio.parse_gcs_path(path)
    blob = gcsio.GcsIO(pipeline_options={}).client.bucket(bucket).blob(name)
    blob.reload()
    return float(blob.updated.timestamp())


def checksum(path: str) -> str:
    return str(_beam().checksum(path))


def exists(path: str) -> bool:
    return bool(_beam().exists(path))


def sizes(prefix: str) -> dict[str, int]:
    (result,) = _beam().match([glob.escape(prefix) + "**"])
    return {each.path: each.size_in_bytes for each in result.metadata_list}


def remove(path: str) -> None:
    # Beam takes the path for a pattern. Given a folder, it would only log what it failed to delete.
    _beam().delete([glob.escape(path) + ("**" if path.endswith("/") else "")])


def http_status(error: BaseException) -> int | None:
    # Beam gathers the failures of an operation in an error of its own.
    for cause in (getattr(error, "exception_details", None) or {}).values():
        return http_status(cause) if isinstance(cause, BaseException) else cause
    response = getattr(error, "response", None)
    return getattr(error, "code", None) or getattr(response, "status_code", None)
