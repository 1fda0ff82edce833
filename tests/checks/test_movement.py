"""A column has drifted when it has moved further than it does from one period to the next."""

import numpy as np
import pytest

from tests.checks.job import Job, rows
from tests.components import made_up
from tidegate import files
from tidegate.checks.inputs import check_input
from tidegate.checks.movement import measure, older_rows
from tidegate.columns.profiles import profiles
from tidegate.config import Drift
from tidegate.dataset.stored import DatedRows
from tidegate.records.dataset import TIME, DateSpan
from tidegate.records.manifest import STATISTICS_FILE, Manifest

DAY, ROWS = 86_400, 100
SPAN = DateSpan(column="when", first="2024-01-01T00:00:00", last="2024-04-01T00:00:00")


def weeks(first, last):
    """The weather holds for a week, every fourth is a holiday, and the load is steady."""
    day = np.arange(7 * first, 7 * last).repeat(ROWS)
    random, weather = np.random.default_rng(first), np.tile([-0.6, 0.1, 0.6, -0.2, 0.3], 9)
    table = {
        "temp": 20 + weather[day // 7] + random.normal(size=len(day)),
        "load": 50 + random.normal(size=len(day)),
        "holiday": (day // 7 % 4 == 1).astype(float),
        "month": 1.0 + day // 84,
        "label": random.choice(np.array(["no", "yes"], object), len(day)),
    }
    return table, day * float(DAY)


def checked(job, table, times, **options):
    older = slice(len(times) * 5 // 6)
    dated = DatedRows(rows(table, older), times[older])
    held_out = rows(table, slice(older.stop, None))
    return job.push(rows(table, older), held_out=held_out, span=SPAN, dated=dated, **options)


def alarms(findings):
    return {column.name for column in findings.columns if any(s.alarm for s in column.shifts)}


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, history=str(tmp_path), held_out_by_design=True)


def monitored(job, folder, table, history=True, **settings):
    Manifest(kind="table", classes=("no", "yes"), tensors={}).save(str(folder))
    files.write(str(folder / STATISTICS_FILE), job.served.SerializeToString())
    found, history = profiles(made_up.statistics(table)), str(folder) if history else None
    return alarms(check_input(str(folder), found, Drift(**settings), history, "label"))


def test_an_ordinary_week_has_not_drifted_although_sampling_noise_says_so(job, tmp_path):
    assert alarms(checked(job, *weeks(0, 12))) == set()
    week, _ = weeks(12, 13)
    assert monitored(job, tmp_path, week) == set()
    assert monitored(job, tmp_path, week, history=False) == {"temp", "holiday", "month"}
    assert monitored(job, tmp_path, week, columns={"temp": 0.1}) == {"temp"}


def test_the_same_move_is_drift_in_a_steady_column_and_a_larger_one_in_any(job, tmp_path):
    checked(job, *weeks(0, 12))
    week, _ = weeks(16, 17)
    both = week | {"temp": week["temp"] + 0.5, "load": week["load"] + 0.5}
    assert monitored(job, tmp_path, both) == {"load"}
    assert monitored(job, tmp_path, week | {"temp": week["temp"] + 4}) == {"temp"}


def test_a_shift_that_reaches_back_into_training_does_not_widen_its_own_limit(job):
    checked(job, *weeks(0, 12))
    table, times = weeks(1, 13)
    table["load"] += 0.8 * (times >= 9 * 7 * DAY)
    assert alarms(checked(job, table, times)) == {"load"}


@pytest.mark.parametrize(("corrected", "named"), [((), set()), (["late"], {"label"})])
def test_late_labels_widen_no_limit_once_they_have_arrived(job, tmp_path, corrected, named):
    checked(job, *weeks(0, 12))
    table, times = weeks(1, 13)
    table["label"][(times >= 11 * 7 * DAY) & (table["load"] < 51)] = "no"
    checked(job, table, times, data_digest="late")
    checked(job, *weeks(2, 14), corrected=corrected)
    week, _ = weeks(14, 15)
    week["label"][week["load"] < 50] = "no"
    assert monitored(job, tmp_path, week) == named


def test_free_text_and_an_empty_column_are_measured_too():
    table, times = weeks(0, 4)
    words = np.where(times // (7 * DAY) % 2, "sunny and warm all day", "wet").astype(object)
    table |= {"review": words, "unused": np.full(len(times), None)}
    as_stored = {"review": np.char.encode(words.astype(str)), "unused": np.full(len(times), b"")}
    columns = table | {name: values.astype(object) for name, values in as_stored.items()}
    described = made_up.dataset({"train": table}), profiles(made_up.statistics(table))
    longest, *_ = measure(DatedRows(columns, times), *described, Drift())
    assert max(longest.distances["review"]["length"]) == pytest.approx(0.5, abs=0.02)
    assert longest.distances.keys() == {"review", "temp", "holiday", "month"}


def test_the_sample_is_of_the_rows_before_the_eval_split(tmp_path):
    table, times = weeks(0, 3)
    table |= dict(zip(TIME, np.divmod(times + 1, DAY), strict=True))
    each = zip(("train", "validation", "eval"), np.split(np.arange(len(times)), 3), strict=True)
    splits = {split: rows(table, part) for split, part in each}
    dataset = made_up.write_examples(tmp_path, splits)
    assert older_rows(str(tmp_path)) is None
    dataset.model_copy(update={"dates": SPAN, "columns": dataset.columns[:4]}).save(str(tmp_path))
    np.testing.assert_array_equal(older_rows(str(tmp_path)).times, times[:1400] + 1)
