"""The census preset, from raw CSV to a served model. One run serves every test."""

import gzip
import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from tests.cloud.jobs import census_run
from tests.integration.harness import run, without_heavy_imports
from tests.pipeline.report.browser import chromium
from tidegate.config import loading
from tidegate.records.encoding import CODE_BITS
from tidegate.releases import smoke_test

CONFIG = loading.load("census")
SIGNATURES = ["serving_default", "examples"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return census_run(tmp_path_factory)[0]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return census_run(tmp_path_factory)[1]


@pytest.fixture(scope="module")
def people():
    """adult.test as a client has it: padded, with "?" for missing."""
    lines = gzip.decompress(Path(CONFIG.data.eval).read_bytes()).decode().splitlines()[1:]
    return [
        {
            name: float(value) if value.strip().isdigit() else value
            for name, value in zip(CONFIG.data.columns, line.split(","), strict=True)
        }
        for line in lines
        if line
    ]


@pytest.fixture(scope="module")
def odd(people):
    rich = next(p for p in people if p["capital_gain"] == 99999)
    young = next(p for p in people if p["age"] == 17 and not p["capital_gain"])
    return {
        "rich": rich,
        "trimmed": {k: v.strip() if isinstance(v, str) else v for k, v in rich.items()},
        "unknown job": rich | {"occupation": "Astronaut"},
        "no age": rich | {"age": math.nan},
        "young": young,
        "no hours": young | {"hours_per_week": math.nan},
    }


@pytest.fixture(scope="module")
def served(first, people, odd):
    client = Path(__file__).with_name("tensorflow_client.py")
    rows = [
        {name: value for name, value in row.items() if name in CONFIG.features}
        for row in [*people, *odd.values()]
    ]
    command = [sys.executable, client, first.json["export"]]
    return json.loads(subprocess.check_output(command, input=json.dumps(rows), text=True))


def test_the_export_holds_no_value_as_text_and_no_rare_one_as_a_hash(first, root):
    def holds(folder, content):
        return any(content in path.read_bytes() for path in folder.rglob("*") if path.is_file())

    def code(value):
        return b"%d" % tf.strings.to_hash_bucket_fast(value, 1 << CODE_BITS).numpy()

    export, once, often = root / "serving", b"Holand-Netherlands", b"United-States"
    assert not holds(export, once) and not holds(export, often) and holds(root / "private", often)
    assert not holds(export, code(once)) and holds(export, code(often))
    assert (root / "runs/1/report.html").stat().st_mode & 0o077 == 0


def test_it_pushes_a_good_model_in_a_screenful(first, root):
    result = first.json
    assert (result["status"], result["version"]) == ("pushed", 1)
    assert result["export"] == str(root / "serving/1")
    assert result["examples"]["eval"] == 16281
    assert result["examples"]["train"] + result["examples"]["validation"] == 32561
    assert result["metrics"]["accuracy"] >= 0.868
    assert result["metrics"]["auc"] >= 0.922
    assert len(first.stderr.splitlines()) <= 40


def test_the_report_shows_the_numbers_of_the_json(first):
    with chromium() as browser:
        browser.open(first.json["report"])
        assert browser.texts("h1") == ["Pushed as version 1"]
        for name, value in first.json["metrics"].items():
            assert browser.texts(f"[data-metric={name}] .candidate") == [f"{value:.4f}"]
        assert browser.texts("[data-split]") == [f"{n:,}" for n in first.json["examples"].values()]


@pytest.mark.parametrize("signature", SIGNATURES)
def test_what_is_served_is_what_was_measured(first, people, served, signature):
    truth = np.array([person["income_bracket"].strip(" .") for person in people])
    labels = np.array(served[signature]["label"][: len(people)])
    scores = np.array(served[signature]["probabilities"][: len(people)])[:, 1]
    assert np.mean(labels == truth) == pytest.approx(first.json["metrics"]["accuracy"], abs=1e-9)
    auc = roc_auc_score(truth == ">50K", scores)
    assert auc == pytest.approx(first.json["metrics"]["auc"], abs=1e-6)


@pytest.mark.parametrize("signature", SIGNATURES)
def test_odd_raw_values_get_sensible_answers(odd, served, signature):
    high = {
        name: probabilities[1]
        for name, probabilities in zip(
            odd, served[signature]["probabilities"][-len(odd) :], strict=True
        )
    }
    assert high["trimmed"] == pytest.approx(high["rich"], abs=1e-6)
    assert min(high["rich"], high["unknown job"], high["no age"]) > 0.8
    assert max(high["young"], high["no hours"]) < 0.05
    assert "income_bracket" not in served["columns"]


def test_the_c_loader_gives_the_same_answer(first, people, served):
    row = {k: v.encode() if isinstance(v, str) else v for k, v in people[2].items()}
    answer = smoke_test.check(first.json["export"], row)
    assert answer["label"] == served["serving_default"]["label"][2]
    expected = served["serving_default"]["probabilities"][2]
    assert answer["probabilities"] == pytest.approx(expected, abs=1e-5)


def test_the_c_loader_notices_a_broken_export(first, tmp_path):
    broken = shutil.copytree(first.json["export"], tmp_path / "broken")
    (broken / "variables/variables.index").write_bytes(b"torn")
    with pytest.raises(smoke_test.BrokenExportError, match="cannot run the export"):
        smoke_test.check(str(broken))


def test_an_unchanged_rerun_needs_no_tfx_and_pushes_nothing(first, root):
    again, said = without_heavy_imports("run", "census", "--root", root, "--json")
    assert (again.json["status"], again.json["metrics"]) == ("unchanged", first.json["metrics"])
    assert "unchanged" in "".join(said)
    assert os.listdir(root / "serving") == ["1"]


def test_a_refusal_retrains_nothing_and_stays_a_refusal(first, root):
    refused, again = (run("census", root, sets=["gate.min_accuracy=0.99"], expect=3) for _ in "12")
    assert refused["status"] == again["status"] == "refused"
    assert refused["reasons"] == again["reasons"]
    assert f"{first.json['metrics']['accuracy']:.4f}" in refused["reasons"][0]
    assert "0.99" in refused["reasons"][0]
    assert {"ExampleGen", "StatisticsGen", "Transform", "Trainer"} <= set(refused["cached"])
    assert os.listdir(root / "serving") == ["1"]
