"""The settings that choose rows: a list of files, a window, rows with no label, and the age."""

import datetime
import os

import pytest

from tests.dataset.passes import split_rows
from tests.sources.bench import as_csv, write
from tidegate.config import Config
from tidegate.dataset import ingestion
from tidegate.dataset.survey import survey
from tidegate.errors import InputError
from tidegate.pipeline import commands

START = datetime.datetime(2024, 3, 1)


def week(folder, number, **more):
    """Ten rows a day, numbered through all weeks."""
    columns = {
        "x": str,
        "day": lambda n: f"{START + datetime.timedelta(n // 10):%Y-%m-%d}",
        "churn": lambda n: "ab"[n % 2],
        **more,
    }
    numbers = range(70 * number, 70 * number + 70)
    rows = [{name: make(n) for name, make in columns.items()} for n in numbers]
    return write(folder, as_csv(rows), f"week-{number}.csv")


def config(train, features=None, **settings):
    data = {"train": train, "label": "churn", **settings}
    return Config(name="test", data=data, features=features or {"x": "number"})


def used(train, types=None, **settings):
    splits, _ = split_rows(config(train, **settings).data, types or {"x": "number"})
    return sorted(int(row["x"]) for rows in splits.values() for row in rows)


def test_a_list_reads_each_file_once(tmp_path):
    paths = [week(tmp_path, number) for number in range(3)]
    assert used([paths[2], paths[0], f"{tmp_path}/*-2.csv"]) == [*range(70), *range(140, 210)]


@pytest.mark.parametrize(
    ("types", "settings"), [(None, {"split_by": "day"}), ({"x": "number", "day": "date"}, {})]
)
def test_a_window_keeps_the_last_days(types, settings, tmp_path):
    week(tmp_path, 0, x=lambda _: "not read")
    week(tmp_path, 1), week(tmp_path, 2)
    assert used(str(tmp_path), types, window="10d", **settings) == [*range(110, 210)]


def test_a_window_needs_dates(tmp_path):
    with pytest.raises(InputError, match=r"data\.window needs one column of dates"):
        used(week(tmp_path, 0), window="3d")


def test_a_window_that_leaves_too_little_is_blamed(tmp_path):
    with pytest.raises(InputError, match=r"by data\.window, the rows after 2024-03-05"):
        used(week(tmp_path, 0), window="2d", split_by="day")


def test_rows_that_wait_for_a_label_are_skipped_and_do_not_move_the_window(tmp_path):
    week(tmp_path, 0), week(tmp_path, 1), week(tmp_path, 2, churn=lambda _: "")
    with pytest.raises(InputError, match="the label is missing"):
        used(str(tmp_path))
    settings = {"unlabelled": "skip", "window": "1w", "split_by": "day"}
    assert used(str(tmp_path), **settings) == [*range(70, 140)]
    assert "Skipped 70 rows with no label." in survey(config(str(tmp_path), **settings)).warnings
    with pytest.raises(InputError, match="no row has a label yet"):
        used(f"{tmp_path}/week-2.csv", unlabelled="skip")


def test_check_names_a_column_that_only_some_files_have(tmp_path):
    old, _ = week(tmp_path, 0), week(tmp_path, 1, Region=lambda n: "ns"[n % 2])
    expected = f'Only some files have "Region". It is not in {old}.'
    assert survey(config(str(tmp_path))).warnings == (expected,)
    assert survey(config(str(tmp_path), ignore="region")).warnings == ()


def test_an_ignored_column_is_not_inferred_and_a_misspelt_one_is_refused(tmp_path):
    data = {"train": week(tmp_path, 0, plan=lambda n: "abc"[n % 3]), "label": "churn"}
    found = commands.check(Config(name="test", data={**data, "ignore": ["day", "gone"]}))
    assert [column.name for column in found.columns] == ["plan"]
    assert 'data.ignore names "gone", which no file has.' in found.warnings
    with pytest.raises(InputError, match=r'data\.ignore: .* "plann"\. Did you mean "plan"'):
        commands.check(Config(name="test", data={**data, "ignore": ["plann"]}))


def test_age_is_that_of_the_newest_row_even_if_it_has_no_label(tmp_path):
    week(tmp_path, 0), week(tmp_path, 1, churn=lambda _: "")
    job = config(str(tmp_path), split_by="day", max_age="8d", unlabelled="skip")
    assert ingestion.too_old(job, datetime.datetime(2024, 3, 22, 23)) is None
    reason = ingestion.too_old(job, datetime.datetime(2024, 3, 23, 1))
    assert 'the newest date in "day" is 2024-03-14, and data.max_age is 8d' in reason


def test_without_dates_age_is_that_of_the_newest_file(tmp_path):
    for number in range(2):
        written = (START + datetime.timedelta(number)).timestamp()
        os.utime(week(tmp_path, number), (written, written))
    job = config(str(tmp_path), max_age="36h")
    assert ingestion.too_old(job, datetime.datetime(2024, 3, 3, 11)) is None
    assert "written on 2024-03-02" in ingestion.too_old(job, datetime.datetime(2024, 3, 3, 13))
