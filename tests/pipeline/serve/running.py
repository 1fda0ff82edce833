"""`tidegate serve` in a process of its own, and a client for it."""

import contextlib
import http.client
import json
import re
import subprocess

from tests.integration.harness import command


@contextlib.contextmanager
def server(config, root, *flags):
    """Gives its port. Fails the test unless it binds to loopback and ends well on SIGTERM."""
    arguments = command("serve", config, "--root", root, "--port", 0, *flags)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            ports = (re.search(r"http://127\.0\.0\.1:(\d+)/docs", line) for line in process.stdout)
            yield int(next(filter(None, ports))[1])
        finally:
            process.terminate()
    assert process.returncode == 0


def ask(port, path, body=None):
    """The status and the JSON of the answer. A body makes it a POST."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as client:
        sent = json.dumps(body) if isinstance(body, dict) else body
        client.request("GET" if body is None else "POST", path, sent)
        response = client.getresponse()
        return response.status, json.load(response)
