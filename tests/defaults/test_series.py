"""What `init` writes for a forecast."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.dataset.history.series.made import sales, until
from tidegate import defaults
from tidegate.config import loading
from tidegate.defaults.init import draft_config
from tidegate.errors import InputError
from tidegate.pipeline import parameters
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import Root

FORECAST = ("data.entity=shop", "data.time=day", "data.forecast=5")


def drafted(frame, folder, overrides=FORECAST):
    frame.to_csv(path := folder / "sales.csv", index=False)
    draft = draft_config(str(path), label="units", out=folder / "job.yaml", overrides=overrides)
    return yaml.safe_load(draft.text), " ".join(draft.warnings)


def test_the_period_the_season_and_each_columns_role_are_written_down(tmp_path):
    frame = sales().assign(region=lambda each: np.where(each.shop < "shop 3", "north", "south"))
    config, warnings = drafted(frame, tmp_path)
    series = config["series"]
    assert (series["period"], series["seasons"], series["calendar"]) == ("1d", [7], ["day of week"])
    assert (series["lagged"], series["static"]) == (["visits"], ["region"])
    assert list(config["features"]) == ["promoted", "region"] and '"visits"' in warnings
    assert (config["train"]["loss"], config["gate"]["metric"]) == ("absolute", "mase")


def test_a_run_infers_what_init_wrote_even_with_no_column_known_ahead(tmp_path):
    written, _ = drafted(sales().drop(columns="promoted"), tmp_path)
    assert written["features"] == {}
    written["data"]["train"] = str(tmp_path / "sales.csv")
    found = defaults.with_kind(loading.from_tree({"name": "sales", **written}, ()))
    defaults.infer(found)
    assert not found.config.features and found.config.series.as_dict() == written["series"]


def test_rows_to_come_outrank_a_columns_name(tmp_path):
    frame = until(sales(), "2024-03-20").rename(columns={"promoted": "x", "visits": "price"})
    config, _ = drafted(frame, tmp_path)
    assert (list(config["features"]), config["series"]["lagged"]) == (["x"], ["price"])


def test_gaps_are_zeros_where_only_small_sales_are_absent(tmp_path):
    frame = sales(shops=20)
    frame["units"] = np.random.default_rng(0).binomial(frame.units.astype(int), 0.01)
    config, _ = drafted(frame[frame.units > 0], tmp_path)
    assert config["series"]["gaps"] == "zero"
    assert (config["train"]["loss"], config["gate"]["metric"]) == ("squared", "rmse")
    lost = frame.assign(units=frame.units + 100).sample(frac=0.9, random_state=0)
    assert drafted(lost, tmp_path)[0]["series"]["gaps"] == "unknown"


def test_times_with_no_usual_gap_are_refused(tmp_path):
    frame = sales()
    frame["day"] += pd.to_timedelta(np.random.default_rng(0).integers(0, 80_000, len(frame)), "s")
    with pytest.raises(InputError, match="irregular"):
        drafted(frame, tmp_path)


def test_a_plain_regression_of_series_stops_and_says_how(tmp_path):
    frame = sales().assign(units=lambda each: each.units + 0.25 * each.visits)
    with pytest.raises(InputError, match="--entity shop --time day --forecast N"):
        drafted(frame, tmp_path, ())
    assert "--forecast N" in drafted(frame, tmp_path, ["data.task=regression"])[1]
    # A log of single sales has several rows of a shop on one day.
    log = frame.assign(shop=np.random.default_rng(0).permutation(frame.shop))
    assert "--forecast" not in drafted(log, tmp_path, ())[1]


def test_neither_a_run_nor_a_monitor_stops_at_the_drift_of_a_forecasts_own_columns(tmp_path):
    data = {"train": "sales.csv", "label": "units", "time": "day", "forecast": 5}
    config = loading.from_tree({"name": "job", "data": data})
    job = Job(config, Root.of(config, str(tmp_path)))
    for settings in (parameters.data_check(job)["settings"], parameters.monitor(job)["standards"]):
        columns = json.loads(settings)["drift"]["columns"]
        assert columns["periods of history"] == "off" and "smoothed forecast" not in columns


@pytest.mark.parametrize(("name", "is_known_ahead"), [("revenue", False), ("discounts", True)])
def test_a_column_that_follows_the_label_is_a_leak_only_if_known_ahead(
    name, is_known_ahead, tmp_path
):
    frame = sales()
    frame[name] = (frame.units * np.random.default_rng(0).uniform(2.6, 3.4, len(frame))).round(2)
    config, warnings = drafted(frame, tmp_path)
    assert (name in config["features"]) == is_known_ahead
    assert (f'The label follows "{name}"' in warnings) == is_known_ahead


def test_a_series_is_named_as_the_file_spells_it(tmp_path):
    frame = sales().assign(shop=lambda each: each.shop.str[-1].astype(int) // 2 + 1)
    with pytest.raises(InputError, match=r'the series of shop "[123]" has more than one row'):
        drafted(frame, tmp_path)


def test_a_flags_bad_value_is_not_blamed_on_set(tmp_path):
    with pytest.raises(InputError, match=r"^data\.forecast"):
        drafted(sales(), tmp_path, (*FORECAST, "data.forecast=soon"))


def test_nothing_is_inferred_that_the_model_would_ignore_or_refuse(tmp_path):
    config, _ = drafted(sales(), tmp_path, (*FORECAST, "model.name=canned_wide_deep"))
    assert "effort" not in config["model"]
    assert (config["train"]["loss"], config["gate"]["metric"]) == ("squared", "rmse")
