"""What stops a run before its first step."""

import contextlib
import os
import sqlite3

import pytest

from tests.integration.small_job import write_job
from tidegate.config import loading
from tidegate.errors import InputError
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local, preflight


def job(folder, *sets, root="root"):
    config = loading.load(str(write_job(folder)), sets)
    return Job(config, Root.of(config, str(folder / root)))


@pytest.mark.parametrize("name", ["Churn [2024]/runs", "a\\b"])
def test_a_root_that_tensorflow_would_take_for_a_pattern_is_refused_untouched(tmp_path, name):
    refused = job(tmp_path, root=name)
    for command in (local.run, lambda job: local.promote(job, 1)):
        with pytest.raises(InputError, match="give a --root elsewhere"):
            command(refused)
    assert not os.path.exists(refused.root.path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Churn (2024)", "why?", "{a,b}", "half [open"])
def test_other_awkward_names_are_let_through(tmp_path, name):
    import tensorflow as tf

    (tmp_path / name).mkdir()
    job(tmp_path, root=name).root.check_path()
    assert tf.io.gfile.glob(str(tmp_path / name)) == [str(tmp_path / name)]


def test_a_databases_rows_decide_the_digest(tmp_path):
    path = write_job(tmp_path)
    path.write_text("data: {train: 'sqlite:///shop.db', query: select * from t, label: y}")
    config, digests = loading.load(str(path)), []
    for change in ("create table t as select 1 x, 'a' y", "vacuum", "update t set x = 2"):
        with contextlib.closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as db:
            db.execute(change)
        fetched = preflight.with_data(Job(config, Root.of(config, str(tmp_path / "root"))))
        digests.append(fetched.data_digest)
    assert digests[0] == digests[1] != digests[2]
    assert fetched.config == config


def test_old_data_stops_a_run_before_it_can_be_found_unchanged(tmp_path, monkeypatch):
    stale = job(tmp_path, "data.max_age=8d")
    monkeypatch.setattr(local, "_same_run", None)
    for name in ("train.csv", "eval.csv"):
        os.utime(tmp_path / name, (0, 0))
    with pytest.raises(InputError, match="max_age"):
        local.run(stale)


@pytest.mark.parametrize(
    "sets",
    [["features=null", "model.crosses=[[region, regoin]]"], ["gate.slices=[{by: regoin}]"]],
)
def test_a_cross_or_slice_that_names_no_column_launches_no_step(tmp_path, sets):
    result = local.run(job(tmp_path, *sets))
    assert (result.status, set(result.seconds)) == ("stopped", {"Start", "total"})
    assert "regoin" in result.reasons[0]
