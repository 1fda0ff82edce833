"""A forecast from `init` to `monitor`."""

import numpy as np
import pandas as pd
import pytest

import tidegate
from tests.dataset.history.series.made import sales, until
from tests.integration.harness import forked, run

pytestmark = pytest.mark.slow

SALES, LAST = sales(shops=40, days=84), "2024-03-10"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    frame = until(SALES, LAST)
    frame.loc[[5, 300, 700], "units"] = -1
    frame[(frame.shop != "shop 7") | (frame.day > "2024-02-10")].to_csv(
        folder / "a.csv", index=False
    )
    flags = "--label", "units", "--entity", "shop", "--time", "day", "--forecast", 5
    forked("init", folder / "a.csv", *flags, "--out", folder / "job.yaml")
    return folder, run(folder / "job.yaml", folder / "root")


def test_the_model_beats_the_naive_forecast_on_days_that_it_has_not_seen(job):
    folder, result = job
    assert result["status"] == "pushed" and result["metrics"]["mase"] < 0.8
    assert "Error by step" in (folder / "root/runs/1/report.html").read_text()
    frame = until(SALES, LAST)
    frame[(frame.shop != "shop 0") | (frame.day > LAST)].to_csv(folder / "b.csv", index=False)
    given = folder / "job.yaml", folder / "b.csv", "--root", folder / "root"
    forked("predict", *given, "--out", folder / "out.csv")
    rows = pd.read_csv(folder / "out.csv", parse_dates=["day"])
    assert list(rows) == ["shop", "day", "prediction", "low", "high"] and len(rows) == 40 * 5
    assert ((rows.low >= 0) & (rows.low <= rows.prediction) & (rows.prediction <= rows.high)).all()

    rows = rows[rows.shop != "shop 0"].merge(SALES.assign(naive=SALES.units.shift(7)))
    errors = abs(rows[["prediction", "naive"]].sub(rows.units, axis=0))
    assert errors.prediction.sum() < 0.6 * errors.naive.sum()
    assert np.median((rows.prediction / rows.units)[rows.promoted == 1]) > 0.8
    for _, half in rows.groupby(rows.prediction > rows.prediction.median()):
        assert 0.82 < half.units.between(half.low, half.high).mean() < 0.98


def test_the_forecasts_of_a_frame_merge_with_it(job):
    folder, _ = job
    frame = until(SALES, LAST)
    frame = frame[frame.shop.isin(["shop 1", "shop 2"]) & (frame.day >= "2024-03-06")]
    given = {"config": folder / "job.yaml", "data": frame, "root": folder / "root"}
    with pytest.warns(tidegate.DataWarning, match="spans only 5 periods"):
        scores, inputs = tidegate.predict(**given), tidegate.features(**given)
    assert len(scores.merge(frame[frame.units.isna()])) == len(inputs.merge(scores)) == 10
    assert scores.attrs["version"] == inputs.attrs["version"] == 1


@pytest.mark.parametrize(("factor", "status"), [(1, "healthy"), (0.3, "degraded")])
def test_monitor_scores_the_forecasts_once_the_actual_values_are_in(job, factor, status):
    folder, result = job
    frame = SALES[SALES.day <= "2024-03-17"]
    frame = frame.assign(units=np.where(frame.day > LAST, frame.units * factor, frame.units))
    frame.to_csv(folder / "c.csv", index=False)
    given = folder / "job.yaml", folder / "c.csv", "--root", folder / "root", "--json"
    found = forked("monitor", *given, expect=0 if factor == 1 else 3).json
    assert found["status"] == status
    assert (found["metrics"]["mase"] < 1.2 * result["metrics"]["mase"]) == (factor == 1)
