"""Data, root and serving folder on a MinIO of 2024, and the metadata in a real MySQL.

The whole runs follow one another on one root.
"""

import csv
import json
import os
import signal
import subprocess
import time

import pytest

from tests.cloud import minio, mysql
from tests.cloud.loopback import Response, serving
from tests.cloud.programs import wait_until
from tests.integration.harness import forked, forked_command, run, tidegate
from tests.integration.small_job import BETTER, write_job
from tidegate import files
from tidegate.pipeline.root import stores
from tidegate.releases import smoke_test

pytestmark = pytest.mark.slow

ROOT = "s3://bucket/root"
KILLED_IN_MID_PUSH = """
import os
from tidegate import files

def copy(source, target, copy=files.copy):
    if target.endswith("/serving/2/saved_model.pb"):
        os.kill(os.getpid(), 9)
    copy(source, target)

files.copy = copy
"""
LONG_STEP = """
import os, time
from tfx.dsl.component.experimental.decorators import component

@component
def linger():
    open("lingering", "w").close()
    while os.path.exists("lingering"):
        time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with minio.running(tmp_path_factory.mktemp("minio"), minio.OF_2024) as client:
        yield client


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with (
        mysql.running(tmp_path_factory.mktemp("mysql")) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv(stores.PASSWORD_VARIABLE, mysql.PASSWORD)
        yield server


@pytest.fixture(scope="module")
def job(bucket, database, tmp_path_factory):
    """The config, and what each command is given."""
    config = write_job(folder := tmp_path_factory.mktemp("job"))
    for name in ("train.csv", "eval.csv"):
        files.copy(str(folder / name), f"s3://bucket/data/{name}")
        (folder / name).unlink()
    sets = [
        "data.train=s3://bucket/data/train*.csv",
        "data.eval=s3://bucket/data/eval.csv",
        "data.schema=s3://bucket/schemas/small.pbtxt",
        f"beam.args=[--s3_secret_access_key={minio.SECRET}, --s3_access_key_id={minio.KEY}]",
        database.setting("small"),
    ]
    return config, {"sets": sets, "cwd": folder}


@pytest.fixture(scope="module")
def first(job):
    config, options = job
    return run(config, ROOT, **options)


def test_a_run_is_pushed_and_the_next_is_unchanged(job, first):
    config, options = job
    assert (first["status"], first["export"]) == ("pushed", f"{ROOT}/serving/1")
    assert first["examples"]["train"] + first["examples"]["validation"] == 1500
    assert files.is_file("s3://bucket/schemas/small.pbtxt")
    assert run(config, ROOT, **options)["status"] == "unchanged"
    assert os.listdir(options["cwd"]) == [config.name]


def test_a_kill_in_mid_push_leaves_the_served_version_whole(job, first):
    config, options = job
    killed = {"before": KILLED_IN_MID_PUSH, "expect": -signal.SIGKILL}
    forked("run", config, "--root", ROOT, sets=[*options["sets"], *BETTER], **killed)
    assert files.walk(f"{ROOT}/serving/2")
    runs = forked("runs", config, "--root", ROOT, "--json", **options).json["runs"]
    assert [each["status"] for each in runs] == ["pushed", "unchanged", "failed"]


def test_a_run_outlasts_a_restart_of_mysql_and_keeps_a_second_out(job, first, database):
    config, options = job
    (options["cwd"] / "long.py").write_text(LONG_STEP)
    sets, sign = [*options["sets"], *BETTER, "steps=[long.py:linger]"], options["cwd"] / "lingering"
    arguments = forked_command("run", config, "--root", ROOT, "--json", sets=sets)
    with subprocess.Popen(arguments, cwd=options["cwd"], stdout=subprocess.PIPE) as running:
        try:
            wait_until(lambda: sign.exists() or running.poll() is not None)
            database.kill()
            database.start()
            wait_until(lambda: database.ask("SELECT IS_USED_LOCK('tidegate.small')")[0][0])
            assert "is in use by" in run(config, ROOT, expect=1, **options)["reasons"][0]
            # This time the server is away when the step ends.
            database.kill()
            sign.unlink()
            time.sleep(2)
            database.start()
            result = json.loads(running.communicate(timeout=900)[0])
        finally:
            running.kill()
    # A server may have given up on the number of the killed push.
    assert (result["status"], result["version"]) == ("pushed", 3)
    assert "Trainer" in result["cached"]
    assert not files.walk(f"{ROOT}/serving/2")


def test_rollback_clean_and_predict(job, first, tmp_path):
    config, options = job
    forked("rollback", config, "--root", ROOT, **options)
    before = len(files.walk(f"{ROOT}/artifacts"))
    forked("clean", config, "--root", ROOT, **options)
    assert len(files.walk(f"{ROOT}/artifacts")) < before

    header, *rows = files.read("s3://bucket/data/eval.csv").decode().splitlines(keepends=True)
    for at in range(0, len(rows), 50):
        files.write(f"s3://bucket/new/{at:04}.csv", header + "".join(rows[at : at + 50]))
    paths = ("s3://bucket/new", "--out", "s3://bucket/out.csv", "--root", ROOT)
    # Without `metadata`, and afresh: it must load TensorFlow's plug-in itself, and still end well.
    tidegate("predict", config, *paths, cwd=options["cwd"])
    answers = list(csv.DictReader(files.read("s3://bucket/out.csv").decode().splitlines()))
    right = [row.endswith(f",{a['prediction']}\n") for row, a in zip(rows, answers, strict=True)]
    assert sum(right) / len(rows) == pytest.approx(first["metrics"]["accuracy"])

    files.copy_folder(f"{ROOT}/serving/4", str(tmp_path))
    smoke_test.check(str(tmp_path))


def test_no_secret_is_stored(first, database):
    stored = [files.read(path) for path in files.walk(ROOT)]
    for table in ("ContextProperty", "ExecutionProperty"):
        stored.append(str(database.ask(f"SELECT * FROM small.{table}")).encode())
    assert any(b"small.pbtxt" in content for content in stored[-2:])
    assert not [each[:80] for each in stored if b"s3cret" in each or b"p4ss" in each]


def test_credentials_that_only_tensorflow_lacks_stop_the_run_before_any_step(job, database):
    config, options = job
    sets = [*options["sets"], database.setting("denied")]
    with serving(lambda request: Response(403)) as url:
        environment = os.environ | {"S3_ENDPOINT": url}
        result = run(config, "s3://bucket/denied", sets=sets, env=environment, expect=2)
    assert "TensorFlow's own client cannot" in result["reasons"][0]
    assert not files.walk("s3://bucket/denied/artifacts")
