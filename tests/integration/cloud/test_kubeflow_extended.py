"""One job that uses all that it can, from compiled definitions, under current KFP's local runner.

It fits a regression with a tuned `auto`, from a database, with a related table, and a feature and
steps of the user's own. Then a second definition monitors the model, and both send notices.
"""

import contextlib
import json
import shutil
import sqlite3

import numpy as np
import pytest

from tests.cloud.kfp_execution import execute
from tests.cloud.loopback import Response, serving
from tests.integration.harness import tidegate

pytestmark = pytest.mark.slow

CONFIG = """\
name: rents
data: {task: regression, label: rent, query: select * from past}
related:
  fees: {query: select * from fees, by: rooms, features: {fee: number}}
features:
  area: {function: "features/sizes.py:area", columns: [width, depth]}
model: {name: auto, effort: quick}
tune: {trials: 2, space: {train.learning_rate: [0.003, 0.01]}}
steps: ["steps.py:admit", "steps.py:announce"]
notify: {urls: ["json://127.0.0.1:1/s3cret"]}
"""
FEATURE = """\
def area(width, depth):
    return width * depth
"""
STEPS = """\
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import ExternalArtifact, Model, ModelBlessing, PushedModel

@component
def admit(model: InputArtifact[Model], verdict: OutputArtifact[ModelBlessing]):
    verdict.set_int_custom_property("blessed", 1)

@component
def announce(pushed_model: InputArtifact[PushedModel], said: OutputArtifact[ExternalArtifact]):
    said.set_string_custom_property("summary", "It is to let")
"""


def write_database(path):
    random = np.random.default_rng(0)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        # Since then, the same flats have become dearer.
        for table, rows, price in (("past", 900, 10), ("present", 400, 13)):
            width, depth = random.uniform(4, 12, (2, rows)).round(2)
            rooms = random.integers(1, 6, rows)
            rent = price * width * depth + 50 * rooms + random.normal(0, 20, rows)
            database.execute(f"create table {table} (width, depth, rooms, rent)")
            values = np.column_stack([width, depth, rooms, rent]).tolist()
            database.executemany(f"insert into {table} values (?, ?, ?, ?)", values)
        database.execute("create table fees as select distinct rooms, 50 * rooms as fee from past")


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    """All that the steps have: the definitions and the database. The user's folder is gone."""
    laptop, volume = tmp_path_factory.mktemp("laptop"), tmp_path_factory.mktemp("volume")
    (laptop / "features").mkdir()
    for name, text in {"job.yaml": CONFIG, "features/sizes.py": FEATURE, "steps.py": STEPS}.items():
        (laptop / name).write_text(text)
    write_database(volume / "rents.db")
    url = f"sqlite:///{volume}/rents.db"
    watching = ("--monitor", url, "--query", "select * from present")
    for name, flags in (("train.yaml", ()), ("monitor.yaml", watching)):
        sets = [f"kubeflow.mount={volume}", f"data.train={url}", f"related.fees.source={url}"]
        done = tidegate("compile", laptop / "job.yaml", "--out", volume / name, *flags, sets=sets)
        assert "NOTIFY_URL_1, from the key NOTIFY_URL_1 of tidegate-secrets" in done.stdout
        assert "s3cret" not in (volume / name).read_text()
    shutil.rmtree(laptop)
    return volume


@pytest.fixture(scope="module")
def notices():
    """The local runner gives no Secret, so the variable comes from its own environment."""
    received = []

    def answer(request):
        received.append(json.loads(request.body))
        return Response()

    with serving(answer) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOTIFY_URL_1", url.replace("http", "json"))
        yield received


@pytest.fixture(scope="module")
def trained(volume, notices):
    return execute(volume / "train.yaml")


def test_it_trains_pushes_and_tells(trained, notices):
    assert trained.failed == []
    *_, tuner, trainer, admit, _, pusher, announce, _ = trained.tasks
    assert "history" in trained.tasks and "fees: fee" in trained.report
    assert (tuner, trainer, admit) == ("tuner", "trainer", "admit")
    assert (pusher, announce) == ("pusher", "announce")
    assert trained.metrics["r2"] > 0.95
    assert "It is to let" in trained.report
    assert [notice["title"] for notice in notices] == ["tidegate run rents: pushed"]


def test_a_monitor_finds_it_degraded_and_tells(trained, volume, notices):
    watched = execute(volume / "monitor.yaml")
    assert watched.failed == ["degraded"]
    assert watched.metrics["rmse"] > 3 * trained.metrics["rmse"]
    assert watched.metrics["version"] == 1
    assert notices[-1]["title"] == "tidegate monitor rents: degraded"
