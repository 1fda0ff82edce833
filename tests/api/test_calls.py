"""The calls that end before any pipeline starts."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import tidegate
from tests.integration import harness
from tidegate.api import configs, worker
from tidegate.config import loading
from tidegate.records.manifest import Manifest

pytestmark = pytest.mark.filterwarnings("ignore::tidegate.DataWarning")


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    columns = {"x": random.normal(size=300).round(3), "plan": random.choice(["a", "b"], 300)}
    return pd.DataFrame({**columns, "churn": random.choice(["no", "yes"], 300)})


def test_a_frame_gives_what_its_file_gives_the_commands_and_nothing_is_written(frame):
    with ThreadPoolExecutor() as pool:
        config = pool.submit(tidegate.init, frame, label="churn").result()
    found = tidegate.check(pickle.loads(pickle.dumps(config)))
    assert (config.name, os.listdir()) == ("churn", [])
    assert found.labels == frame.churn.value_counts().to_dict()

    frame.to_csv("t.csv", index=False)
    harness.tidegate("init", "t.csv", "--label", "churn")
    assert loading.load("tidegate.yaml").features == config.features
    assert harness.tidegate("check", "tidegate.yaml", "--json").json == found.model_dump(
        mode="json"
    )


def test_with_out_the_frame_is_kept_beside_the_config_unless_it_is_bad(frame):
    with pytest.raises(tidegate.InputError, match=r'DataFrame.* no column "chrun".*"churn"'):
        tidegate.init(frame, label="chrun", out="job.yaml")
    assert os.listdir() == []
    config = tidegate.init(frame, label="churn", out="jobs/a.yaml", overrides={"train.seed": 4})
    assert (config, config.train.seed) == (loading.load("jobs/a.yaml"), 4)
    pd.testing.assert_frame_equal(pd.read_parquet(config.data.train), frame)


def test_overrides_are_python_values(tmp_path):
    overrides = {
        "train.learning_rate": 1e-5,
        "train.seed": np.int64(3),
        "train.warm_start": True,
        "model.hidden_units": (8, 4),
        "data.label": "null: #1",
        "data.train": tmp_path / "t.csv",
        "data.eval": None,
    }
    config, _ = configs.resolve("census", overrides)
    train, data = config.train, config.data
    assert (train.learning_rate, train.seed, train.warm_start) == (1e-5, 3, True)
    assert (data.label, data.train, data.eval) == ("null: #1", f"{tmp_path}/t.csv", None)
    assert config.model.hidden_units == (8, 4)
    with pytest.raises(tidegate.InputError, match=r'^overrides: .* Did you mean "epochs"'):
        tidegate.run(config, overrides={"train.epoch": 1})


def test_a_password_in_a_url_reaches_the_worker_but_not_the_config():
    url = "postgresql://me:s3cret@127.0.0.1/shop"
    config, _ = configs.resolve({"data": {"train": url, "query": "select 1", "label": "y"}}, None)
    assert "s3cret" not in config.as_json()
    assert worker.Request("check", {}).passwords[config.data.train] == url


def test_a_worker_that_is_killed_is_a_failure_that_says_so():
    doomed = worker.Worker()
    doomed._process.kill()
    with pytest.raises(tidegate.FailedError, match="killed by signal 9") as failed:
        doomed.call(worker.Request("runs", {}), print)
    assert pickle.loads(pickle.dumps(failed.value)).result.status == "failed"


def test_the_import_is_light_and_declares_what_it_offers():
    program = (
        "import sys, tidegate; assert 'pandas' not in sys.modules; from tidegate import *;"
        "assert not {'tensorflow', 'ml_metadata', 'absl', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_last_four_models_stay_loaded_and_a_remade_one_is_loaded_anew(monkeypatch):
    loaded, digests = mock.Mock(side_effect=lambda export: mock.Mock()), {}
    scoring = "tidegate.scoring"
    monkeypatch.setitem(sys.modules, scoring, mock.Mock(Scorer=loaded))
    monkeypatch.setattr(Manifest, "load", lambda path: mock.Mock(model_digest=digests.get(path)))
    model = worker.LoadedModels().get
    a, b, *_ = map(model, "abcdae")
    assert [call.args[0] for call in loaded.call_args_list] == list("abcde")
    assert (a.close.called, b.close.called) == (False, True)
    digests["a"] = "another"
    assert model("a") is not a
