"""The rows that a forecast makes of its series."""

import numpy as np
import pandas as pd
import pytest

from tests.dataset.history.series.made import rows_of, sales, until
from tidegate.config.series import BASE, FLOOR, HISTORY, NAIVE, NAIVE_ERROR, SCALE, STEP
from tidegate.dataset.history.series import maker
from tidegate.errors import InputError

KEYS = ["shop", "origin", STEP]


def with_gaps(frame, seed=0):
    """One shop also starts late."""
    is_kept = np.random.default_rng(seed).random(len(frame)) > 0.1
    return frame[is_kept & ((frame.shop != "shop 1") | (frame.day > "2024-01-25"))]


@pytest.mark.parametrize(("seed", "gaps"), list(enumerate(["unknown", "zero"] * 2)))
def test_no_forecast_depends_on_a_value_after_its_origin(tmp_path, seed, gaps):
    random, frame = np.random.default_rng(seed), with_gaps(sales(seed=seed), seed)
    day = pd.Timestamp("2024-01-01") + pd.Timedelta(days=int(random.integers(3, 85)))
    changed, is_later = frame.copy(), frame.day > day
    changed.loc[is_later, ["units", "visits"]] = random.normal(0, 1e4, (is_later.sum(), 2))
    before, after = (
        rows_of(each, tmp_path, gaps=gaps)[0].set_index(KEYS).sort_index().drop(columns="units")
        for each in (frame, changed)
    )
    is_early = before.index.get_level_values("origin") <= day
    assert (before.day[is_early] > day).any()
    pd.testing.assert_frame_equal(before[is_early], after[is_early], check_exact=True)
    assert (before[BASE] != after[BASE])[~is_early].mean() > 0.8


@pytest.mark.parametrize("gaps", ["unknown", "zero"])
def test_predict_makes_the_rows_that_training_made_of_the_same_origin(tmp_path, gaps):
    frame, day = sales(), pd.Timestamp("2024-02-20")
    frame = pd.concat([with_gaps(frame[frame.day < day]), frame[frame.day >= day]])
    trained = rows_of(frame, tmp_path, gaps=gaps)[0].set_index(KEYS)
    rows = rows_of(until(frame, day), tmp_path, "predict", gaps=gaps)[0].set_index(KEYS)
    assert len(rows) == 6 * 5
    pd.testing.assert_frame_equal(rows, trained.loc[rows.index, rows.columns])


def test_the_naive_forecast_and_its_error_are_those_of_a_plain_loop(tmp_path):
    rows, _ = rows_of(frame := sales(), tmp_path)
    units = frame.set_index(["shop", "day"]).units
    for _, row in rows[rows[HISTORY] > 7].sample(40, random_state=0).iterrows():
        own = units[row.shop]
        assert row.units == own[row.day]
        assert row[BASE] + row[SCALE] * row[NAIVE] == pytest.approx(own.shift(7)[row.day], abs=1e-9)
        error = own[: row.origin].tail(56).diff(7).abs().mean()
        assert row[SCALE] * row[NAIVE_ERROR] == pytest.approx(error)
        assert row["day of week"] == row.day.isoweekday()


def test_a_series_in_other_units_has_the_same_features(tmp_path):
    frame = sales().assign(units=lambda each: each.units + 1)
    small, large = (rows_of(frame.assign(units=frame.units * k), tmp_path)[0] for k in (1, 1024))
    large[[BASE, SCALE, "units"]] /= 1024
    pd.testing.assert_frame_equal(small[small[HISTORY] > 0], large[large[HISTORY] > 0])


def test_eval_rows_start_from_origins_that_training_has_nothing_after(tmp_path):
    rows, record = rows_of(sales(), tmp_path)
    eval_from = pd.Timestamp(record.cut[1], unit="s")
    held_out = rows[rows.day >= eval_from]
    assert held_out.origin.min() == rows.day[rows.day < eval_from].max()
    assert held_out.origin.nunique() >= 8 and set(held_out[STEP]) == {1, 2, 3, 4, 5}


def test_a_large_table_is_sampled_alike_from_one_week_to_the_next(tmp_path, monkeypatch):
    for name, value in {
        "_TRAINING_ROWS": 2000,
        "_TRAINING_ORIGINS": 800,
        "_EVAL_ROWS": 900,
    }.items():
        monkeypatch.setattr(maker, name, value)
    frame = sales(shops=60)
    rows, record = rows_of(frame, tmp_path)
    is_eval = rows.day >= pd.Timestamp(record.cut[1], unit="s")
    assert (~is_eval).sum() == pytest.approx(2000, rel=0.15)
    assert is_eval.sum() == pytest.approx(900, rel=0.5) and "a sample of" in record.warnings[0]
    earlier, _ = rows_of(frame[frame.day < "2024-03-24"], tmp_path)
    assert len(rows[is_eval & (rows.day < "2024-03-24")].merge(earlier[KEYS])) == sum(
        is_eval & (rows.day < "2024-03-24")
    )


def test_gaps_are_zeros_or_unknown_and_a_series_has_none_before_it_begins(tmp_path):
    frame = with_gaps(sales())
    for gaps in ("zero", "unknown"):
        rows, _ = rows_of(frame, tmp_path, gaps=gaps)
        absent = rows.merge(frame[["shop", "day"]], "left", indicator=True)._merge == "left_only"
        assert absent.any() == (gaps == "zero") and not rows.units[absent].any()
        assert rows.promoted.notna().all()
        assert rows.day[rows.shop == "shop 1"].min() > pd.Timestamp("2024-01-25")


def test_new_flat_and_negative_series_get_finite_rows(tmp_path):
    frame = until(sales(), "2024-03-01")
    frame = frame[(frame.shop != "shop 0") | (frame.day > "2024-03-01")]
    frame = frame[(frame.shop != "shop 1") | (frame.day >= "2024-03-01")]
    frame.loc[frame.shop == "shop 2", "units"] *= 0
    frame.loc[frame.shop == "shop 3", "units"] *= -1
    frame.loc[(frame.shop == "shop 4") & (frame.day == "2024-02-20"), "units"] = -3
    rows, _ = rows_of(frame, tmp_path, "predict")
    assert list(rows.shop) == [f"shop {number}" for number in range(6) for _ in range(5)]
    assert (rows.origin == "2024-03-01").all() and (rows[SCALE] > 0).all()
    first = rows.groupby("shop").first()
    assert list(first[FLOOR]) == [1, 1, 1, 0, 1, 1]
    assert list(first[BASE][:3]) == [20, frame[frame.shop == "shop 1"].units.max(), 0]
    assert not np.isinf(rows.select_dtypes("number")).any().any()


def test_one_series_needs_no_entity_and_no_rows_to_come(tmp_path):
    frame = sales(shops=1).drop(columns="shop")
    rows, _ = rows_of(frame, tmp_path, "predict", features={}, entity=None)
    assert list(rows.day) == list(pd.date_range("2024-03-31", periods=5))


@pytest.mark.parametrize(("days", "warns"), [(3, True), (30, False)])
def test_predict_warns_of_an_input_that_has_only_the_newest_rows(tmp_path, days, warns):
    _, record = rows_of(sales(days=days), tmp_path, "predict", features={})
    assert any(f"spans only {days} periods" in each for each in record.warnings) == warns


def test_monitor_scores_only_forecasts_from_the_versions_last_period_on(tmp_path):
    rows, _ = rows_of(frame := sales(), tmp_path, "monitor", at="2024-03-27")
    assert sorted(rows[rows.shop == "shop 0"][STEP]) == [1, 1, 1, 2, 2, 3]
    with pytest.raises(InputError, match="no forecast to score yet"):
        rows_of(frame, tmp_path, "monitor", at="2024-03-30")
    with pytest.raises(InputError, match="lack their past"):
        rows_of(frame[frame.day > "2024-03-27"], tmp_path, "monitor", at="2024-03-27")


@pytest.mark.parametrize(
    ("change", "purpose", "message"),
    [
        (
            lambda frame: pd.concat([frame, frame.iloc[[93]]]),
            "train",
            'the series of shop "shop 1" has more than one row at 2024-01-04',
        ),
        (
            lambda frame: frame.assign(day=frame.day + (frame.index == 2) * pd.Timedelta("5h")),
            "train",
            'irregular.* "shop 0" has one at 2024-01-03 05:00:00',
        ),
        (lambda frame: frame, "predict", 'has no "promoted" for 2024-03-31'),
        (
            lambda frame: until(frame.assign(promoted=frame.promoted.drop(152)), "2024-03-01"),
            "predict",
            '"shop 1" has no "promoted" for 2024-03-03',
        ),
        (lambda frame: frame[frame.day < "2024-01-11"], "train", "too little history"),
        (lambda frame: frame.assign(units=np.nan), "predict", 'no row has a value of "units"'),
    ],
)
def test_bad_series_are_refused(tmp_path, change, purpose, message):
    with pytest.raises(InputError, match=message):
        rows_of(change(sales()), tmp_path, purpose)


def test_a_monotone_column_reaches_the_model_only_as_it_is(tmp_path):
    for monotone, made in ((None, 2), ("increasing", 1)):
        features = {"promoted": {"type": "number", "monotone": monotone}}
        rows, _ = rows_of(sales(), tmp_path, features=features)
        assert rows.columns.str.startswith("promoted").sum() == made
