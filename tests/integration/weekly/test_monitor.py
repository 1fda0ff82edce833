"""`monitor` and `predict` on released models. They run in this process, which imports TFX once."""

import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image
from sklearn.metrics import accuracy_score, mean_absolute_error, roc_auc_score

from tests.integration.harness import forked
from tests.pipeline.test_prediction import export
from tidegate import files
from tidegate.config import Config, loading
from tidegate.errors import InputError
from tidegate.pipeline import commands
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local

pytestmark = pytest.mark.slow

CONFIG = """\
name: watched
data: {train: train.csv, label: late, key: id}
features: {temp: number, load: number, noise: number, carrier: category}
model: {name: trees, effort: quick}
gate: {slices: [carrier, <b>depot</b>]}
"""
REGRESSION = ["data.task=regression", "data.label=delay"]


def flights(rows, seed, spread=1.0):
    random = np.random.default_rng(seed)
    heat, load, noise = random.normal(size=(3, rows)) * [[spread], [1], [1]]
    delay = 3 * heat + load + random.logistic(size=rows)
    columns = {
        "id": [f"{seed}-{n}" for n in range(rows)],
        "temp": (60 + 10 * heat).round(2),
        "load": load.round(3),
        "noise": noise.round(3),
        "carrier": random.choice(["AA", "DL", "UA"], rows),
        "<b>depot</b>": random.choice(["<i>north</i>", "south"], rows),
    }
    return pd.DataFrame(columns | {"delay": delay.round(3), "late": np.where(delay > 0, "y", "n")})


def released(folder, sets=(), rows=8000):
    flights(rows, seed=1).to_csv(folder / "train.csv", index=False)
    (folder / "job.yaml").write_text(CONFIG)
    root = Root.of(loading.load(str(folder / "job.yaml"), sets), str(folder / "root"))
    assert local.run(Job(root.config, root, Flags())).status == "pushed"
    return root


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return released(tmp_path_factory.mktemp("classes"))


@pytest.fixture
def root(trained, tmp_path):
    return Root.of(trained.config, shutil.copytree(trained.path, str(tmp_path / "root")))


def saved(root, rows):
    rows.to_csv(path := f"{root.path}-input.csv", index=False)
    return path


def monitor(root, rows):
    return commands.monitor(root, saved(root, rows), Progress())


def predict(root, rows, **options):
    done = commands.predict(root, saved(root, rows), out := f"{root.path}-out.csv", **options)
    return pd.read_csv(out), done


def broken(rows):
    celsius = (rows.temp - 32) / 1.8
    return rows.assign(temp=celsius, carrier="X" + rows.carrier, noise=np.nan)


def test_labelled_rows_are_measured_as_scikit_learn_would_and_nothing_served_changes(root):
    rows, before = flights(2000, seed=2), files.sizes(root.serving.folder)
    result, (scores, done) = monitor(root, rows), predict(root, rows, strict=True)
    assert (result.status, result.reasons, result.drift, done.warnings) == ("healthy", (), (), ())
    assert (result.version, result.rows, result.labelled, result.estimated) == (1, 2000, 2000, None)
    assert result.metrics["accuracy"] == accuracy_score(rows.late, scores.prediction)
    auc = roc_auc_score(rows.late, scores.probability_y)
    assert result.metrics["auc"] == pytest.approx(auc, abs=1e-6)
    assert result.at_release == root.history.entry(1).result.metrics
    assert files.sizes(root.serving.folder) == before
    page = files.read(result.report).decode()
    assert "&lt;i&gt;north" in page and "<i>north" not in page and "<b>depot" not in page


def test_a_harder_mix_shows_without_labels_and_some_labels_are_measured(root):
    rows = flights(3000, seed=3, spread=0.3)
    truth = accuracy_score(rows.late, predict(root, rows)[0].prediction)
    result = monitor(root, rows.drop(columns="late"))
    assert (result.status, result.metrics, result.labelled) == ("degraded", None, 0)
    assert result.at_release["accuracy"] - truth > 0.07
    assert result.estimated["accuracy"] == pytest.approx(truth, abs=0.035)
    assert [each.column for each in result.drift] == ["temp"]

    partly = monitor(root, rows.assign(late=rows.late.where(rows.index < 200)))
    assert (partly.rows, partly.labelled) == (3000, 200) and partly.metrics and partly.estimated


def test_drift_is_ranked_by_importance_and_not_by_distance(root):
    rows = flights(2000, seed=4)
    result = monitor(root, rows.assign(noise=rows.noise + 1.5, temp=rows.temp + 4, late=None))
    temp, noise = result.drift
    assert (result.status, temp.column, noise.column) == ("drifted", "temp", "noise")
    assert temp.distance < noise.distance and temp.importance > 0.1 > noise.importance


def test_broken_columns_are_named_and_leave_no_estimate(root):
    rows = broken(flights(1000, seed=5))
    blind, seeing = monitor(root, rows.drop(columns="late")), monitor(root, rows)
    assert (blind.status, blind.estimated, seeing.status) == ("stopped", None, "degraded")
    assert {each.column for each in blind.drift if each.broken} == {"temp", "carrier", "noise"}
    assert "worthless" in " ".join(blind.reasons)
    slight = monitor(root, flights(1000, seed=5).assign(noise=np.nan, late=None))
    assert slight.status == "drifted" and slight.estimated and '"noise"' in slight.reasons[0]

    with pytest.raises(InputError, match=r'(?s)Column "temp".* with --accept temp\.$'):
        predict(root, rows)
    assert not files.is_file(f"{root.path}-out.csv")
    scores, done = predict(root, rows, accept=["temp"])
    assert len(scores) == 1000
    assert {said.removeprefix("Accepted: ") for said in done.warnings} >= set(blind.reasons[:3])


def test_the_history_knows_a_short_input_and_the_report_draws_it(root):
    for seed in (6, 7, 8):
        assert monitor(root, flights(1000, seed)).status == "healthy"
    result = monitor(root, flights(200, seed=9))
    assert result.status == "drifted" and "cut short: 200 rows" in result.reasons[0]
    listed = [(run["command"], run.get("rows")) for run in commands.runs(root)]
    assert listed == [("run", None), *[("monitor", 1000)] * 3, ("monitor", 200)]
    assert files.read(result.report).count(b"<svg") == 5
    assert local.run(Job(root.config, root)).status == "unchanged"


def test_the_command_reads_a_query_and_exits_3_on_inverted_labels(root, tmp_path):
    rows = flights(500, seed=10)
    inverted = rows.assign(late=rows.late.map({"y": "n", "n": "y"}))
    inverted.to_sql("flights", sqlite3.connect(tmp_path / "new.db"), index=False)
    job = root.config.data.train.replace("train.csv", "job.yaml")
    source = f"sqlite:///{tmp_path}/new.db", "--query", "select * from flights"
    done = forked("monitor", job, *source, "--root", root.path, "--json", expect=3)
    assert json.loads(done.stdout)["metrics"]["auc"] < 0.1 and "Degraded." in done.stderr

    lost = forked("monitor", job, "nothing.csv", "--root", root.path, "--json", expect=2).json
    assert (lost["status"], lost["version"], lost["rows"], lost["metrics"]) == (
        "stopped",
        1,
        0,
        None,
    )


def test_kept_columns_and_reasons_join_the_answer_of_a_chosen_version(root):
    rows = flights(20, seed=11)
    scores, done = predict(root, rows, keep=["late", "temp"], explain=4, version=1)
    assert list(scores.columns[:4]) == ["id", "late", "temp", "prediction"] and done.version == 1
    assert scores[["late", "temp"]].equals(rows[["late", "temp"]])
    total = scores.baseline + scores.filter(like="effect_").sum(axis=1)
    explained = scores[f"probability_{root.serving.manifest(1).positive}"]
    np.testing.assert_allclose(total, explained, atol=1e-4)
    with pytest.raises(InputError, match=r"no version 7\. Versions kept: 1"):
        predict(root, rows, version=7)


def test_a_regression_is_measured_with_labels_and_not_estimated_without(tmp_path):
    root, rows = released(tmp_path, REGRESSION, rows=5000), flights(1500, seed=12)
    result, (scores, _) = monitor(root, rows), predict(root, rows)
    assert result.status == "healthy"
    assert result.metrics["mae"] == pytest.approx(
        mean_absolute_error(rows.delay, scores.prediction)
    )
    assert (
        monitor(root, rows.assign(delay=(rows.delay + 2).where(rows.index % 2 > 0))).status
        == "degraded"
    )
    blind = monitor(root, rows.drop(columns="delay"))
    assert (blind.status, blind.metrics, blind.estimated) == ("healthy", None, None)
    assert "only drift was checked" in " ".join(blind.warnings)


def weeks(first, last):
    """The weather holds for a week, and so does a holiday."""
    days = np.arange(7 * first, 7 * last).repeat(120)
    rows, weather = flights(len(days), seed=first), np.tile([-5, 1, 5, -2, 3], 9)[days // 7]
    return rows.assign(
        day=(np.datetime64("2024-01-01") + days).astype(str),
        noise=rows.noise + weather / 8,
        holiday=(days // 7 % 4 == 1).astype(int),
    )


def test_a_dated_job_is_judged_by_its_own_periods_and_drawn_over_its_dates(tmp_path):
    weeks(0, 12).to_csv(tmp_path / "train.csv", index=False)
    (tmp_path / "job.yaml").write_text(CONFIG)
    sets = ["data.split_by=day", "features.holiday=number", "gate.slices=[carrier]"]
    root = Root.of(loading.load(str(tmp_path / "job.yaml"), sets), str(tmp_path / "root"))
    run = local.run(Job(root.config, root, Flags()))
    assert run.status == "pushed" and b'<section id="backtest">' in files.read(run.report)

    ordinary = monitor(root, weeks(12, 13))
    assert (ordinary.status, ordinary.reasons) == ("healthy", ())
    assert (ordinary.dates.first[:10], ordinary.dates.last[:10]) == ("2024-03-25", "2024-03-31")
    assert ordinary.limits["auc"] < ordinary.metrics["auc"]

    rows = weeks(14, 15)
    late = monitor(root, rows.assign(late=rows.late.mask(rows.index % 10 < 7, "n")))
    assert late.status == "degraded" and "Labels may be late" in " ".join(late.reasons)
    assert b"2024-04-08 to 2024-04-14" in files.read(late.report)


def test_a_root_of_the_first_release_is_watched_as_far_as_it_can_be(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "released/root-75224c0.tar.xz", tmp_path)
    root = Root.of(loading.load(str(tmp_path / "job/job.yaml")), str(tmp_path / "job/root"))
    rows = pd.read_csv(tmp_path / "job/eval.csv")
    result = monitor(root, rows.assign(label=rows.label.where(rows.index % 2 > 0)))
    assert (result.status, result.version) == ("healthy", 2)
    assert result.estimated["accuracy"] == pytest.approx(result.at_release["accuracy"], abs=0.04)
    assert "from before tidegate could monitor" in result.warnings[-1]

    first = commands.monitor(root, saved(root, rows), Progress(), version=1)
    assert (first.version, first.export, root.serving.current()) == (1, root.serving.path(1), 2)
    scores, _ = predict(root, rows, version=1)
    right = accuracy_score(rows.label.astype(str), scores.prediction.astype(str))
    assert first.metrics["accuracy"] == right and first.at_release != result.at_release
    with pytest.raises(InputError, match="no version 7"):
        commands.monitor(root, saved(root, rows), Progress(), version=7)


@pytest.fixture
def shades(tmp_path):
    """A model that calls an image light from a brightness of 0.3 up, and 40 even greys."""

    def brightness(content):
        return tf.reduce_mean(tf.cast(tf.io.decode_png(content, 3), tf.float32)) / 255

    export(
        tmp_path / "root/serving/1",
        {"image": tf.string},
        lambda inputs: tf.map_fn(brightness, inputs["image"], fn_output_signature=tf.float32),
        kind="images",
        classes=("dark", "light"),
        tensors={"image": "image"},
        run=1,
        metrics={"accuracy": 0.9},
    )
    folders = ["dark"] * 20 + ["light"] * 16 + ["unsorted"] * 4
    names = [f"photos/{folder}/{number}.png" for number, folder in enumerate(folders)]
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 5 * number).save(tmp_path / name)
    return names


def test_images_take_their_labels_from_folders_or_from_a_table(shades, tmp_path):
    data = {"kind": "images", "train": "list.csv", "image": "path", "label": "shade"}
    root = Root.of(Config(name="shades", data=data), str(tmp_path / "root"))
    result = commands.monitor(root, str(tmp_path / "photos"), Progress())
    # Greys of 80 to 95 are over 0.3 of 255, and lie in the wrong folder.
    assert (result.rows, result.labelled, result.metrics["accuracy"]) == (40, 36, 32 / 36)

    listed = pd.DataFrame({"path": shades, "shade": ["Dark"] * 16 + ["light"] * 22 + [None] * 2})
    result = monitor(root, listed)
    assert (result.rows, result.labelled, result.metrics["accuracy"]) == (40, 38, 1)
    assert result.status == "healthy" and result.estimated["accuracy"] < 0.7
    Image.new("L", (4, 4), 255).save(tmp_path / shades[0])
    assert monitor(root, listed).metrics["accuracy"] == 37 / 38
