"""A real S3 server on loopback."""

import contextlib
import os

import boto3
import pytest

from tests.cloud.loopback import free_port
from tests.cloud.programs import installed, server

KEY, SECRET = "tidegate", "m1nio-s3cret"
# Kubeflow bundles an older one still.
OF_2024, NEWEST = ".venv-minio-2024", ".venv-servers"


@contextlib.contextmanager
def running(folder, build):
    """Yields a client, with the environment set as a user would. There is one bucket, `bucket`."""
    port = free_port()
    command = [installed(build, "minio"), "server", f"--address=127.0.0.1:{port}"]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder)}
    settings |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CI_CD": "on"}
    users = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    users["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
    with (
        server([*command, folder / "data"], port, folder / "log", env=settings),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith(("AWS_", "S3_"))]:
            patch.delenv(name)
        for name, value in (users | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(name, value)
        client = boto3.Session().client("s3")
        client.create_bucket(Bucket="bucket")
        try:
            yield client
        finally:
            for name in ("S3_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_REQUEST_CHECKSUM_CALCULATION"):
                os.environ.pop(name, None)
