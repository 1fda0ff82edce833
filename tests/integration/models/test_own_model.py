"""The examples of a user's own model and features, as they would copy and edit them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integration.harness import run
from tidegate.records.training import Training

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def copied(tmp_path):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    shutil.copytree(REPOSITORY / "data" / "census", tmp_path / "data" / "census")


def test_the_example_is_pushed_and_an_edit_reruns_the_trainer_alone(tmp_path):
    config, code = (tmp_path / "examples" / f"own_model.{kind}" for kind in ("yaml", "py"))
    root = tmp_path / "root"

    first = run(config, root)
    assert first["status"] == "pushed"
    assert first["metrics"]["accuracy"] > 0.85
    (record,) = root.rglob(Training.FILE)
    assert Training.load(str(record.parent)).curves["validation/brier"][-1][1] < 0.25

    code.write_text(code.read_text().replace('inputs["missing"]', 'inputs["absent"]'))
    line = next(n for n, text in enumerate(code.read_text().splitlines(), 1) if "absent" in text)
    second = run(config, root, expect=2)
    assert "Transform" in second["cached"]
    assert second["reasons"][0].startswith(f"{code}, line {line}: KeyError: 'absent'")
    assert second["version"] == 1


def test_own_features_answer_without_their_file_and_without_tidegate(tmp_path):
    result = run(tmp_path / "examples" / "own_columns.yaml", tmp_path / "root")
    assert result["status"] == "pushed" and result["metrics"]["accuracy"] > 0.85
    export = shutil.copytree(tmp_path / "root" / "serving" / "1", tmp_path / "export")
    for folder in ("examples", "root"):
        shutil.rmtree(tmp_path / folder)

    person = {
        "age": 45.0,
        "hours_per_week": 50.0,
        "capital_gain": 0.0,
        "capital_loss": 0.0,
        "education": "Bachelors",
        "occupation": "Sales",
        "marital_status": "Married-civ-spouse",
        "relationship": "Husband",
    }
    employers = ["Federal-gov", "Local-gov", "Self-emp-not-inc"]
    client = subprocess.run(
        [sys.executable, "-I", REPOSITORY / "tests/integration/tensorflow_client.py", export],
        input=json.dumps([{**person, "workclass": each} for each in employers]),
        capture_output=True,
        text=True,
        check=True,
    )
    # The column reaches the model only through the function, which makes one sector of two.
    federal, local, own = (p for _, p in json.loads(client.stdout)["examples"]["probabilities"])
    assert federal == pytest.approx(local, abs=1e-6) and abs(federal - own) > 0.01
