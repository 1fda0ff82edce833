"""A lender's job, from a config that knows no costs to a change of them."""

import numpy as np
import pandas as pd
import pytest

from tests.integration.harness import forked, run
from tidegate.pipeline.result import Result

pytestmark = pytest.mark.slow

CONFIG = """\
data: {train: loans.csv, label: default, key: id, ignore: [credit]}
features: {late: {type: number, monotone: increasing}, income: number}
model: {name: trees, effort: quick}
costs: {false_positive: 200, false_negative: 0.75 * credit}
"""


def test_costs_on_a_column_that_is_no_feature_decide_and_change_without_training(tmp_path):
    random = np.random.default_rng(0)
    loans = pd.DataFrame({"late": random.poisson(1, 4000), "income": random.normal(size=4000)})
    loans["default"] = 1 * (loans.late - loans.income + random.logistic(size=4000) > 3)
    loans["credit"] = random.lognormal(7, 0.7, 4000).round()
    loans.to_csv(tmp_path / "loans.csv", index_label="id")
    (config := tmp_path / "job.yaml").write_text(CONFIG)
    root = tmp_path / "root"

    stopped = run(config, root, sets=["costs.false_negative=credti"], expect=2)
    assert 'costs: "credti" is not a column of the data. Did you mean' in stopped["reasons"][0]
    for margin in (200, 400):
        result = Result(**run(config, root, sets=[f"costs.false_positive={margin}"]))
        rows = result.held_out_predictions()
        given = loans.iloc[rows.id.astype(int)].reset_index()
        chance, stake = rows.probability_1, 0.75 * given.credit
        assert result.status == "pushed" and len(rows) == result.examples["eval"]
        assert rows.actual.equals(given.default)
        assert (rows.prediction == (chance * stake > (1 - chance) * margin)).all()
        losses = np.where(rows.actual, stake, margin) * (rows.prediction != rows.actual)
        assert result.metrics["cost"] == pytest.approx(losses.mean())
        forked("clean", config, "--root", root)
    assert "Trainer" in result.cached and result.served_metrics["cost"] > result.metrics["cost"]

    given.drop(columns="default").to_csv(new := tmp_path / "new.csv", index=False)
    estimated = forked("monitor", config, new, "--root", root, "--json").json["estimated"]
    assert estimated["cost"] == pytest.approx(result.metrics["cost"], rel=0.15)
