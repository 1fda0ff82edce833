"""The part of Kubeflow Pipelines' REST API (v2beta1) that `submit` uses."""

import contextlib
import json

from tests.cloud.loopback import Response, serving

PREFIX = "/apis/v2beta1/"
_CODES = {400: 3, 401: 16, 403: 7, 404: 5, 500: 13, 503: 14}


class Api:
    def __init__(self):
        self.url = None
        self.requests = []
        self.experiments, self.runs, self.schedules = [], [], []
        self.progress = [run("SUCCEEDED")]
        """What successive looks at a run find: each a run, or a Response."""
        self.overrides = {}
        """A Response to give instead, by method and path."""
        self.token = None

    def answer(self, request):
        self.requests.append(request)
        route = f"{request.method} {request.path.removeprefix(PREFIX)}"
        if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
            return error(401, "Request header error: there is no user identity header.")
        if route in self.overrides:
            return self.overrides[route]
        match route.replace("/", " ").replace(":", " ").split():
            case ["GET", "healthz"]:
                return Response(body={"multi_user": bool(self.token)})
            case ["GET", "experiments"]:
                (wanted,) = json.loads(request.query["filter"])["predicates"]
                found = [e for e in self.experiments if e[wanted["key"]] == wanted["stringValue"]]
                return Response(body={"experiments": found} if found else {})
            case ["POST", "experiments"]:
                return _create(self.experiments, "experiment_id", request)
            case ["POST", "runs"]:
                return _create(self.runs, "run_id", request)
            case ["GET", "runs", _]:
                found = self.progress.pop(0)
                return found if isinstance(found, Response) else Response(body=found)
            case ["GET", "recurringruns"]:
                # One to a page, so that a client which reads only the first is caught.
                at = int(request.query.get("page_token") or 0)
                more = {"next_page_token": str(at + 1)} if self.schedules[at + 1 :] else {}
                return Response(body={"recurringRuns": self.schedules[at : at + 1], **more})
            case ["POST", "recurringruns"]:
                return _create(self.schedules, "recurring_run_id", request)
            case ["POST", "recurringruns", schedule, "disable"]:
                self.schedules[int(schedule) - 1]["mode"] = "DISABLE"
                return Response(body={})
        return Response(404, b"<html>Not Found</html>")


def run(state, **tasks):
    """As on Argo, each task has a driver beside it."""
    details = [
        {"display_name": name.replace("_", "-") + suffix, "state": reached}
        for name, ended in tasks.items()
        for suffix, reached in (("-driver", "SUCCEEDED"), ("", ended))
    ]
    return {"state": state} | ({"run_details": {"task_details": details}} if details else {})


def error(status, message):
    return Response(status, {"error": message, "code": _CODES[status], "message": message})


@contextlib.contextmanager
def running():
    api = Api()
    with serving(api.answer) as api.url:
        yield api


def _create(collection, key, request):
    collection.append(request.json | {key: str(len(collection) + 1)})
    return Response(body=collection[-1])
