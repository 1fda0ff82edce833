"""`submit` against a loopback mock of KFP's API. All but one run in this process, for speed."""

import json
import subprocess

import pytest

from tests.cloud import kfp_api
from tests.cloud.kfp_api import error, run
from tests.cloud.loopback import Response, free_port
from tests.cloud.programs import installed
from tests.integration.harness import without_heavy_imports
from tidegate.pipeline.cli import commands, exits
from tidegate.pipeline.kubeflow import submission

DONE = dict.fromkeys(("baseline", "data_check", "pusher", "report"), "SUCCEEDED")


@pytest.fixture
def api():
    with kfp_api.running() as api:
        yield api


@pytest.fixture
def submit(api, capfd, monkeypatch):
    monkeypatch.setattr(submission, "_MAX_PAUSE_SECONDS", 0)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.delenv(submission.TOKEN_VARIABLE, raising=False)

    def submit(*options, host=api.url):
        with pytest.raises(SystemExit) as ended:
            exits.run_and_exit(
                lambda: commands.app(["submit", "census", "--host", host, *options]), False
            )
        return ended.value.code, "".join(capfd.readouterr())

    return submit


def test_it_starts_a_run_and_follows_it_to_its_end(api):
    api.progress = [
        run("PENDING"),
        run("RUNNING", baseline="SUCCEEDED", example_gen="RUNNING"),
        run("SUCCEEDED", example_gen="SUCCEEDED", **DONE),
    ]
    options = ("--host", f"{api.url}/", "--image", "team/tidegate:7")
    done, said = without_heavy_imports("submit", "census", *options)
    assert (said, api.progress) == ([], [])
    assert f"{api.url}/#/runs/details/1" in done.stdout
    steps = [line[2:] for line in done.stdout.splitlines() if line.startswith("✓")]
    assert steps == ["Baseline", "ExampleGen", "DataCheck", "Pusher", "Report"]

    (sent,) = api.runs
    assert (sent["experiment_id"], sent["service_account"]) == ("1", "tidegate")
    executors = sent["pipeline_spec"]["pipeline_spec"]["deploymentSpec"]["executors"]
    assert {executor["container"]["image"] for executor in executors.values()} == {options[-1]}
    assert "pvcMount" in json.dumps(sent["pipeline_spec"]["platform_spec"])


@pytest.mark.parametrize(
    ("ending", "code", "words"),
    [
        (run("FAILED", **DONE, refused="FAILED"), 3, "Refused by the gate"),
        (run("FAILED", **DONE, stopped="FAILED"), 2, "Stopped"),
        (run("FAILED", baseline="SUCCEEDED", trainer="FAILED"), 1, "✗ Trainer"),
        (run("FAILED") | {"error": {"message": "quota exceeded"}}, 1, "quota exceeded"),
        (run("CANCELED"), 1, "canceled"),
        (error(401, "the token has expired"), 1, "The run goes on"),
    ],
)
def test_it_exits_with_the_verdict(api, submit, ending, code, words):
    api.progress = [run("RUNNING"), *[ending] * 10]
    exited, said = submit()
    assert exited == code
    assert words in said


def test_a_refusal_is_no_fault_when_the_runs_state_comes_before_its_tasks(api, submit):
    early = [run("FAILED", baseline="SUCCEEDED"), run("FAILED", **DONE, condition_1="FAILED")]
    api.progress = [*early, run("FAILED", **DONE, refused="FAILED")]
    assert submit()[0] == 3


def test_a_monitor_is_followed_and_has_a_schedule_beside_the_trainings(api, submit):
    watching = ("--monitor", "s3://bucket/new")
    api.progress = [run("FAILED", monitor="SUCCEEDED", report="SUCCEEDED", degraded="FAILED")]
    code, said = submit(*watching)
    assert (code, "✓ Monitor" in said) == (3, True)
    assert "nvidia" not in json.dumps(api.runs)
    submit("--cron", "@weekly")
    assert "in UTC" in submit(*watching, "--cron", "@daily")[1]
    modes = {schedule["display_name"]: schedule["mode"] for schedule in api.schedules}
    assert modes == {"census": "ENABLE", "census monitor": "ENABLE"}


def test_it_outlasts_a_short_outage_but_not_a_long_one(api, submit):
    api.progress = [*[error(503, "restarting")] * 3, run("SUCCEEDED")]
    assert submit()[0] == 0
    api.progress = [error(503, "gone")] * 100
    code, said = submit()
    assert (code, len(api.experiments)) == (1, 1)
    assert "503: gone" in said


def test_a_schedule_counts_from_minutes_and_replaces_the_one_before(api, submit):
    api.schedules = [{"recurring_run_id": "1", "display_name": "other", "mode": "ENABLE"}]
    assert submit("--cron", "0 3 * * 1")[0] == submit("--cron", "30 0 4 * * *")[0] == 0
    other, first, second = api.schedules
    assert [other["mode"], first["mode"], second["mode"]] == ["ENABLE", "DISABLE", "ENABLE"]
    assert first["trigger"] == {"cron_schedule": {"cron": "0 0 3 * * 1"}}
    assert second["trigger"] == {"cron_schedule": {"cron": "30 0 4 * * *"}}
    assert (second["no_catchup"], int(second["max_concurrency"])) == (True, 1)
    assert api.runs == []


def test_a_server_with_several_users_takes_a_token_and_a_namespace(api, submit, monkeypatch):
    api.token = "s3cret"
    code, said = submit()
    assert (code, len(api.requests)) == (2, 1)
    assert submission.TOKEN_VARIABLE in said

    monkeypatch.setenv(submission.TOKEN_VARIABLE, api.token)
    code, said = submit("--namespace", "ada", "--no-wait")
    assert (code, api.experiments[0]["namespace"], len(api.progress)) == (0, "ada", 1)
    assert api.token not in said + json.dumps(api.runs)


@pytest.mark.parametrize(
    ("overrides", "code", "words"),
    [
        ({"POST runs": error(400, "unknown service account")}, 2, "unknown service account"),
        ({"POST runs": error(500, "database is down")}, 1, "database is down"),
        ({"GET healthz": Response(404, b"<html>")}, 2, "/pipeline"),
        (
            dict.fromkeys(
                ("GET healthz", "GET experiments", "POST experiments"),
                Response(200, b"<html>Log in</html>"),
            ),
            2,
            "does not answer as Kubeflow Pipelines",
        ),
    ],
)
def test_the_servers_errors_are_put_plainly(api, submit, overrides, code, words):
    api.overrides = overrides
    exited, said = submit()
    assert exited == code
    assert words in said
    assert "Traceback" not in said


def test_a_server_that_is_down(submit):
    code, said = submit(host=f"http://127.0.0.1:{free_port()}")
    assert code == 1
    assert "does not answer" in said


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--set", "data.train=/home/ada/people.csv"], "data.train: the steps cannot reach"),
        (["--root", "runs/here"], "under /mnt/tidegate or in gs://"),
        (["--root", "gs://bucket/root"], "metadata.sqlite"),
        (["--monitor", "new.csv"], "--monitor: the steps cannot reach"),
        (["--query", "select 1"], "goes with --monitor"),
        (["--set", "kubeflow.env={HF_TOKEN: abc}"], "kubeflow.secrets"),
        (["--cron", "every monday"], "minute, hour, day"),
        (["--set", "beam={runner: portable, job_server: 'flink:8099'}"], "workers cannot reach"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_sent(api, submit, options, words):
    code, said = submit(*options)
    assert (code, api.requests) == (2, [])
    assert words in said


CURRENT_MODELS = """
import json, sys
import kfp_server_api as api
from google.protobuf.json_format import ParseDict
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec, PlatformSpec

for model, body in zip((api.V2beta1Run, api.V2beta1RecurringRun), json.load(sys.stdin)):
    assert set(body) <= set(model.attribute_map.values()), set(body)
    ParseDict(body["pipeline_spec"]["pipeline_spec"], PipelineSpec())
    ParseDict(body["pipeline_spec"]["platform_spec"], PlatformSpec())
"""


@pytest.mark.slow
def test_current_kfp_knows_every_field_that_is_sent(api, submit):
    assert submit()[0] == submit("--cron", "@weekly")[0] == 0
    bodies = json.dumps([*api.runs, *api.schedules])
    python = installed(".venv-kfp", "python")
    subprocess.run([python, "-c", CURRENT_MODELS], input=bodies, text=True, check=True)
