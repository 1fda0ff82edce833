"""The three calls of Dataflow's API that a batch job makes. A job is really executed."""

import contextlib
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from tests.cloud.loopback import Response, serving
from tests.integration import warm

WORKER = Path(__file__).with_name("dataflow_worker.py")
_JOBS = r"/v1b3/projects/([^/]+)/locations/([^/]+)/jobs"


class Dataflow:
    def __init__(self, python, environment):
        self.url = None
        self.requests = []
        self.failure = None
        """Set it, and every job fails with this message."""
        self._python, self._environment = python, environment
        self._errors, self._workers = {}, ThreadPoolExecutor(1)

    @property
    def submitted(self):
        return [request for request in self.requests if request.method == "POST"]

    def answer(self, request):
        self.requests.append(request)
        match = re.fullmatch(rf"{_JOBS}(?:/([^/]+)(/messages)?)?", request.path)
        if not match:
            return Response(404, {"error": {"code": 404, "status": "NOT_FOUND"}})
        if request.method == "POST":
            job = f"2024-01-01_00_00_00-{len(self._errors) + 1}"
            self._errors[job] = self._workers.submit(self._execute, request.json)
            return Response(body={"id": job, "name": request.json["name"]})
        # Answering late spares the client its own pauses, which are longer.
        job, error = match[3], self._errors[match[3]]
        if not wait([error], timeout=30).done:
            return Response(body={} if match[4] else {"id": job, "currentState": _state("RUNNING")})
        if match[4]:
            message = {"time": "2024-01-01T00:00:00Z", "messageImportance": "JOB_MESSAGE_ERROR"}
            messages = [message | {"messageText": error.result()}] if error.result() else []
            return Response(body={"jobMessages": messages})
        state = _state("FAILED" if error.result() else "DONE")
        return Response(body={"id": job, "currentState": state})

    def _execute(self, job):
        """Returns what went wrong, if anything."""
        if self.failure:
            return self.failure
        staged = job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]
        done = subprocess.run(
            [warm.python(self._environment, self._python), WORKER, staged],
            env=self._environment,
            cwd=os.path.dirname(self._python),
            capture_output=True,
            text=True,
        )
        return done.stderr if done.returncode else None


@contextlib.contextmanager
def running(python, environment):
    dataflow = Dataflow(python, environment)
    with serving(dataflow.answer) as dataflow.url:
        yield dataflow


def _state(name):
    return f"JOB_STATE_{name}"
