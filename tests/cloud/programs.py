"""The programs that `.ci/run` installs beside .venv, and a way to run one as a server."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


def installed(environment, name):
    """Skips the test where the program is absent, except in CI, which must not skip in silence."""
    path = REPOSITORY / environment / "bin" / name
    if not path.exists():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"{environment}/bin/{name} is not installed; .ci/install shows how")
    return str(path)


@contextlib.contextmanager
def server(command, port, log, **options):
    """Runs a command for as long as the block lasts, once it listens on its loopback port."""
    with open(log, "wb") as output:
        arguments = list(map(str, command))
        process = subprocess.Popen(arguments, stdout=output, stderr=output, **options)
    try:
        wait_until(lambda: process.poll() is not None or _listens(port))
        assert process.poll() is None, Path(log).read_text()[-3000:]
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, "it never came up"
        time.sleep(0.2)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
