"""`model.name: auto` through the whole pipeline, whose Pusher loads it with the C loader."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from tests.integration.harness import run, tidegate
from tidegate.records.training import Training

pytestmark = pytest.mark.slow


def test_groups_stay_out_of_their_own_folds_so_the_held_out_loss_is_honest(tmp_path):
    """A patient's visits share a label and a height, so a model could learn them by heart."""
    random = np.random.default_rng(0)
    dose, height = random.normal(size=(2, 400))
    chances = softmax(np.outer(dose, [-1.5, 0, 1.5]), axis=1)
    outcome = np.array([random.choice(["worse", "same", "better"], p=row) for row in chances])
    patient = np.repeat(np.arange(400), 6)
    visits = {
        "patient": [f"p{number}" for number in patient],
        "dose": dose[patient] + random.normal(size=len(patient)) / 100,
        "height": height[patient],
        "ward": random.choice(["north", "south", ""], len(patient)),
        "outcome": outcome[patient],
    }
    pd.DataFrame(visits).to_csv(tmp_path / "visits.csv", index=False)
    flags = ("--label", "outcome", "--split-by", "patient", "--out", "job.yaml")
    tidegate("init", "visits.csv", *flags, cwd=tmp_path)

    result = run("job.yaml", "root", sets=["model.effort=quick"], cwd=tmp_path)

    least = -(chances * np.log(chances)).sum(axis=1).mean()
    assert result["status"] == "pushed"
    assert result["metrics"]["log_loss"] < least + 0.15 < np.log(3)
    (record,) = tmp_path.glob(f"root/artifacts/Trainer/model_run/*/{Training.FILE}")
    assert Training.load(str(record.parent)).blend.loss > least - 0.08
