"""Hands a compiled definition to a Kubeflow Pipelines server, and follows the run."""

import contextlib
import dataclasses
import io
import json
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import urllib3
from kfp_server_api import ApiException

from tidegate.errors import Exit, InputError
from tidegate.pipeline.kubeflow.definition import REPORT, VERDICTS, task_name
from tidegate.pipeline.kubeflow.internals import Client
from tidegate.pipeline.result import Result

TOKEN_VARIABLE = "TIDEGATE_KFP_TOKEN"

_MAX_PAUSE_SECONDS = 10.0
_FAILURES_IN_A_ROW = 30
_POLLS_FOR_A_FAILED_TASK = 8
_ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_MESSAGES = {
    "refused": "Refused by the gate, so nothing was pushed.",
    "degraded": "The model in service is degraded.",
    "stopped": "Stopped by bad input, so nothing was pushed.",
}


class ServerError(Exception):
    """The server could not be reached, or failed. Nothing is wrong with the request."""


@dataclasses.dataclass(frozen=True)
class Ending:
    code: Exit
    sentence: str


class Server:
    """One experiment on one server."""

    def __init__(self, host: str, namespace: str | None, experiment: str) -> None:
        if not re.fullmatch(r"https?://[^/\s@?#]+[^\s@?#]*", host):
            raise InputError(
                "--host: give a URL, such as http://localhost:8080, "
                f"and put any token in {TOKEN_VARIABLE}."
            )
        self.host = host.rstrip("/")
        with self._request():
            self._client = Client(self.host, existing_token=os.environ.get(TOKEN_VARIABLE))
            found = self._client.create_experiment(experiment, namespace=namespace)
        if not found.experiment_id:
            raise InputError(self._not_the_api())
        self._experiment = found.experiment_id

    def start(self, definition: str, name: str, account: str) -> str:
        """Returns the run's id."""
        with self._request():
            run = self._client.run_pipeline(
                self._experiment, name, definition, service_account=account
            )
        return str(run.run_id)

    def schedule(self, definition: str, name: str, account: str, cron: str) -> tuple[str, int]:
        """Returns the schedule's id, and how many earlier ones of that name it has replaced."""
        with self._request():
            earlier = list(self._schedules(name))
            made = self._client.create_recurring_run(
                self._experiment,
                name,
                cron_expression=cron,
                # Missed weeks would all read the same data, and two runs would share one root.
                no_catchup=True,
                max_concurrency=1,
                pipeline_package_path=definition,
                service_account=account,
            )
            for schedule in earlier:
                self._client.disable_recurring_run(schedule)
        return str(made.recurring_run_id), len(earlier)

    def follow(
        self, run_id: str, on_step: Callable[[str, bool], None], nodes: Sequence[str]
    ) -> Ending:
        """Calls `on_step` with each of the nodes that ends, and whether it succeeded."""
        reported: set[str] = set()
        for run in self._watch(run_id):
            states = _states(run)
            for node in (*nodes, REPORT.id):
                state = states.get(task_name(node)) or states.get(node)
                if state in ("SUCCEEDED", "FAILED") and node not in reported:
                    reported.add(node)
                    on_step(node, state == "SUCCEEDED")
        return _ending(run, states)

    def _watch(self, run_id: str) -> Iterator[Any]:
        """The run as it changes, up to its end. A short outage does not lose it."""
        pause, failures, polls = 0.1, 0, 0
        while True:
            try:
                with self._request():
                    run = self._client.get_run(run_id)
            except ServerError:
                if (failures := failures + 1) == _FAILURES_IN_A_ROW:
                    raise
            else:
                failures = 0
                yield run
                # KFP stores a run's state before its tasks', and only those tell the verdict.
                unexplained = run.state == "FAILED" and not _has_failed_step(run)
                polls += unexplained
                if run.state in _ENDED and (not unexplained or polls == _POLLS_FOR_A_FAILED_TASK):
                    return
            time.sleep(pause := min(2 * pause, _MAX_PAUSE_SECONDS))

    def _schedules(self, name: str) -> Iterator[str]:
        token: str | None = ""
        while token is not None:
            page = self._client.list_recurring_runs(token, experiment_id=self._experiment)
            for schedule in page.recurring_runs or ():
                if schedule.display_name == name and schedule.mode == "ENABLE":
                    yield schedule.recurring_run_id
            token = page.next_page_token or None

    @contextlib.contextmanager
    def _request(self) -> Iterator[None]:
        """Silences the client, and puts its errors in plain words."""
        try:
            with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        except urllib3.exceptions.HTTPError as error:
            cause = str(getattr(error, "reason", error)).rpartition(": ")[2]
            raise ServerError(f"{self.host} does not answer: {cause}") from None
        except ApiException as error:
            raise self._translated(error) from None

    def _translated(self, error: ApiException) -> Exception:
        try:
            message = str(json.loads(error.body)["message"])
        except (ValueError, KeyError, TypeError):
            message = None
        answer = f"{self.host} answered {error.status}: {message or error.reason}"
        if error.status in (401, 403):
            return InputError(
                f"{answer}\nPut a bearer token in {TOKEN_VARIABLE}, and name your --namespace."
            )
        if error.status == 404 and message is None:
            return InputError(self._not_the_api())
        if 400 <= error.status < 500 and error.status not in (408, 429):
            return InputError(answer)
        return ServerError(answer)

    def _not_the_api(self) -> str:
        return (
            f"--host {self.host} does not answer as Kubeflow Pipelines 2. Behind Kubeflow's "
            f"gateway, end the URL with /pipeline and put a bearer token in {TOKEN_VARIABLE}."
        )


def _states(run: Any) -> dict[str, str]:
    details = (run.run_details and run.run_details.task_details) or ()
    return {task.display_name: task.state for task in details}


def _has_failed_step(run: Any) -> bool:
    """Once the report is there, only a verdict counts: the conditions around it fail with it."""
    states = _states(run)
    failed = {name for name, state in states.items() if state == "FAILED"}
    reported = "SUCCEEDED" in (states.get(REPORT.id), states.get(task_name(REPORT.id)))
    return bool(failed.intersection(VERDICTS) if reported else failed)


def _ending(run: Any, states: dict[str, str]) -> Ending:
    if run.state == "SUCCEEDED":
        return Ending(Exit.OK, "It passed.")
    if run.state != "FAILED":
        return Ending(Exit.FAULT, f"The run was {run.state.lower()}.")
    for status in VERDICTS:
        if states.get(status) == "FAILED":
            sentence = f"{_MESSAGES[status]} The Report step says why."
            return Ending(Result(status=status).exit_code, sentence)
    message = run.error and run.error.message
    return Ending(Exit.FAULT, f"Failed. {message or 'The log of the failed step says why.'}")
