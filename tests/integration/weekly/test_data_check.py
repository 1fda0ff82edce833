"""One model in service: what it predicts, and what next week's broken file does to it."""

import numpy as np
import pandas as pd
import pytest

from tests.integration.harness import forked, run

pytestmark = pytest.mark.slow

CONFIG = """
data: {train: train.csv, eval: eval.csv, label: verdict, key: id, schema: schema.pbtxt}
features: {a/b: number, größe: number, home.dest: category}
model: {name: linear}
"""


def write_table(path, rows, seed, scale=1):
    random = np.random.default_rng(seed)
    ratio, size = random.normal(size=rows), random.uniform(1, 2, rows)
    home = random.choice(["Zürich", "Lee, A", ""], rows)
    keep = ratio + (home == "Zürich") + random.normal(0, 0.5, rows) > 0.3
    columns = {"id": random.permutation(rows) + seed * rows, "a/b": ratio, "größe": size * scale}
    table = pd.DataFrame(columns | {"home.dest": home})
    table.loc[::9, "a/b"] = np.nan
    table.assign(verdict=np.where(keep, "Behält", "01")).to_csv(path, index=False)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    (folder / "job.yaml").write_text(CONFIG)
    write_table(folder / "train.csv", 600, seed=0)
    write_table(folder / "eval.csv", 300, seed=1)
    result = run(folder / "job.yaml", folder / "root")
    assert result["status"] == "pushed"
    return folder, result


def test_predict_on_the_eval_file_gives_the_runs_accuracy(served):
    folder, result = served
    paths = folder / "job.yaml", folder / "eval.csv", "--out", folder / "out.csv"
    forked("predict", *paths, "--root", folder / "root")
    truth, predicted = (pd.read_csv(folder / name, dtype=str) for name in ("eval.csv", "out.csv"))
    assert predicted["id"].tolist() == truth["id"].tolist()
    assert set(predicted["prediction"]) == {"Behält", "01"}
    assert (predicted["prediction"] == truth["verdict"]).mean() == result["metrics"]["accuracy"]
    assert result["metrics"]["accuracy"] > 0.75


def test_a_file_in_other_units_stops_before_training_until_it_is_accepted(served):
    folder, first = served
    job, root = folder / "job.yaml", folder / "root"
    schema = (folder / "schema.pbtxt").read_text()
    write_table(folder / "train-2.csv", 600, seed=0, scale=100)
    write_table(folder / "eval-2.csv", 300, seed=1, scale=100)
    sets = [f"data.{split}={folder}/{split}-2.csv" for split in ("train", "eval")]

    for _ in range(2):
        stopped = run(job, root, sets=sets, expect=2)
        reasons = "\n".join(stopped["reasons"])
        assert stopped["status"] == "stopped" and stopped["version"] == first["version"]
        assert (
            '"größe" looks to be in other units: median 15' in reasons and "median 1.5" in reasons
        )
        assert "--accept-data-changes" in reasons
        assert "Trainer" in first["seconds"] and "Trainer" not in stopped["seconds"]
    assert (folder / "schema.pbtxt").read_text() == schema

    accepted = run(job, root, "--accept-data-changes", sets=sets)
    assert accepted["status"] == "pushed" and accepted["version"] > first["version"]
