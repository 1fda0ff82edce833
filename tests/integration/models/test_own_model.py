"""The example of a user's own model, as they would copy it and edit it."""

import shutil
from pathlib import Path

import pytest

from tests.integration.harness import run
from tidegate.records.training import Training

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).parents[3]


def test_the_example_is_pushed_and_an_edit_reruns_the_trainer_alone(tmp_path):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    shutil.copytree(REPOSITORY / "data" / "census", tmp_path / "data" / "census")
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
