"""A column has one reading, a setting outranks a guess, and a row's answer is its own."""

import random

import pyarrow as pa
import pytest
from pydantic import ValidationError

from tests.sources import bench
from tests.sources.bench import check, write
from tidegate.config import Data, Feature
from tidegate.config.features import columns
from tidegate.errors import InputError
from tidegate.records.dataset import Column
from tidegate.sources import reader, table_files
from tidegate.sources.reader import ColumnRequest, Table


def table(folder, cells, separator=",", name="table.csv", labels="ab"):
    rows = [[f'"{cell}"', labels[n % len(labels)]] for n, cell in enumerate(cells)]
    return write(folder, "".join(f"{separator.join(r)}\n" for r in [["x", "churn"], *rows]), name)


def recorded(path, feature, **settings):
    """The column as a model that was trained on this file records it."""
    (column,) = columns({"x": Feature.model_validate(feature)})
    data = Data(train=path, label="churn", **settings)
    return Table.open(path, data, ColumnRequest((column,), label="churn")).with_format(column)


def scored(path, column, **settings):
    found = bench.batches(path, Data(train="unread", label="churn", **settings), [column], None)
    return pa.Table.from_batches(found)["x"].to_pylist()


def own_values(folder, cells, feature, separator=","):
    path = table(folder, cells, separator)
    return scored(path, recorded(path, feature))


@pytest.mark.parametrize(
    ("cells", "feature", "expected"),
    [
        (["-999", "-999.0", "NA", "5"], {"type": "number", "missing": [-999]}, [None] * 3 + [5]),
        (["1,200"], {"type": "number", "decimal": ","}, [1.2]),
        (
            ["$1.5M", "2 K", "7", ""],
            {"type": "number", "suffixes": {"K": 1000, "M": 1e6}},
            [1.5e6, 2000, 7, None],
        ),
        (["3 km/h"], {"type": "number", "suffixes": {"km/h": 1}}, [3]),
        (["0 days 00:01:37", "1 day, 2:00:00.5", ""], "number", [97, 93_600.5, None]),
        (
            ["0000-00-00", "9999-12-31 00:00:00", "2024-03-09"],
            {"type": "date", "missing": ["0000-00-00", "9999-12-31"]},
            [None, None, "2024-03-09"],
        ),
        (["3/9/2024"], {"type": "date", "date_order": "dmy"}, ["2024-09-03"]),
        (["NA", "Asia", "?"], {"type": "category", "not_missing": ["NA"]}, ["NA", "Asia", None]),
        (["NA", "DE"], {"type": "category", "not_missing": []}, [None, "DE"]),
        (["250", "250.0"], {"type": "category", "verbatim": True}, ["250", "250.0"]),
    ],
)
def test_a_features_settings_say_how_it_is_read(cells, feature, expected, tmp_path):
    assert own_values(tmp_path, cells, feature) == expected


@pytest.mark.parametrize(
    "feature",
    [
        {"type": "category", "missing": ["-"]},
        {"type": "date", "decimal": ","},
        {"type": "number", "not_missing": ["NA"]},
        {"type": "number", "suffixes": {"": 2}},
    ],
)
def test_a_setting_that_does_not_suit_is_refused(feature):
    with pytest.raises(ValidationError):
        Feature.model_validate(feature)


def test_the_decimal_setting_outranks_every_column(tmp_path):
    path = write(tmp_path, "amount;share;churn\n1,200;0.5;a\n1,300;0.5;b\n")
    types = {"amount": "number", "share": "number"}
    with pytest.raises(InputError, match=r'line 2, column "share": "0.5" .* data\.decimal'):
        check(path, types, decimal=",")
    rows = "".join(f"1,{200 + n};0.5;{'ab'[n % 2]}\n" for n in range(101))
    types["share"] = {"type": "number", "decimal": "."}
    found = check(write(tmp_path, f"amount;share;churn\n{rows}"), types, decimal=",")
    assert [column.mean for column in found.columns] == [1.25, 0.5]


def test_the_date_setting_outranks_the_column(tmp_path):
    path = table(tmp_path, ["3/9/2024", "3/13/2024"])
    with pytest.raises(InputError, match=r'line 3.*"3/13/2024" .* data\.date_order'):
        check(path, {"x": "date"}, date_order="dmy")


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_late_decimal_mark_never_gives_a_column_two_readings(separator, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 100)
    path = table(tmp_path, ["1.250"] * 50 + ["1.234,5"], separator)
    with pytest.raises(InputError, match=r'(?s)line 52.*"1.234,5".*data\.decimal'):
        check(path, {"x": "number"}, max_bad_rows=5)


def test_marks_that_first_turn_up_late_are_read_one_way(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 100)
    cells = ["7"] * 50 + ["0,5"] + ["7"] * 50 + ["1.250"]
    assert own_values(tmp_path, cells, "number", ";")[-1] == 1250


POOLS = {
    "number": ["1.234", "1,234", "0.5", "0,5", "7", "1.234,5", "1,234.5", "NA"],
    "date": ["3/9/2024", "13/9/2024", "3/19/2024", "2024-03-09", "NA"],
    "category": ["NA", "DE", "Other", "?", "3.0"],
}


@pytest.mark.parametrize("type_", POOLS)
def test_a_row_is_read_in_any_company_as_it_is_alone_or_is_refused(type_, tmp_path):
    rng, compared = random.Random(0), 0

    def attempt(cells, separator, column):
        try:
            return scored(table(tmp_path, cells, separator), column)[0]
        except InputError:
            return "refused"

    for _ in range(120):
        training = table(tmp_path, rng.choices(POOLS[type_], k=2), rng.choice(",;\t"))
        column, separator = recorded(training, type_), rng.choice(",;\t")
        row, *others = rng.choices(POOLS[type_], k=3)
        answers = {attempt(cells, separator, column) for cells in ([row], [row, *others])}
        compared += "refused" not in answers
        assert len(answers - {"refused"}) <= 1, (column, separator, row, others)
    assert compared > 40


def test_a_model_records_the_spelling_of_its_training_data(tmp_path):
    column = recorded(table(tmp_path, ["0,5"], ";"), "number", missing=["-1"])
    assert scored(table(tmp_path, ["1.250", "-1"], ";"), column) == [1250, None]
    assert scored(table(tmp_path, ["1.250"], ","), column) == [1.25]
    assert scored(table(tmp_path, ["1.250"], ";"), column, decimal=".") == [1.25]


def test_an_older_model_is_handed_na_whatever_is_beside_it(tmp_path):
    column = Column(name="x", type="category")
    assert scored(table(tmp_path, ["NA", "Other"]), column) == ["NA", "Other"]


def test_na_among_abbreviations_is_said_until_a_setting_decides(tmp_path):
    rows = "".join(f"{n},{['NA', 'EU', 'APAC'][n % 3]},{'ab'[n % 2]}\n" for n in range(60))
    path = write(tmp_path, f"n,x,churn\n{rows}")
    found = check(path, {"x": "category"})
    assert found.columns[0].missing == 20
    assert any("features.x.not_missing" in warning for warning in found.warnings)
    for kept, missing in (["NA"], 0), ([], 20):
        found = check(path, {"x": {"type": "category", "not_missing": kept}})
        assert (found.columns[0].missing, found.warnings) == (missing, ())


def test_na_may_be_a_class(tmp_path):
    path = table(tmp_path, range(60), labels=["NA", "EU", "APAC"])
    with pytest.raises(InputError, match=r"(?s)line 2.*data\.label_not_missing"):
        check(path, {"x": "number"})
    assert check(path, {"x": "number"}, label_not_missing=["NA"]).labels["NA"] == 20


def test_rows_with_no_label_may_be_skipped_whatever_else_they_hold(tmp_path):
    path = write(tmp_path, "x,churn\n1,a\nsoon,\n3,b\n")
    data = Data(train=path, label="churn", unlabelled="skip")
    request = ColumnRequest((Column(name="x", type="number"),), label="churn")
    (rows,) = Table.open(path, data, request).read(reader.Span())
    assert (rows.typed["x"].to_pylist(), rows.unlabelled, rows.bad) == ([1, 3], 1, [])


def test_an_optional_column_is_missing_where_a_file_lacks_it(tmp_path):
    old = write(tmp_path, "n,churn\n" + "".join(f"{n},a\n" for n in range(30)), "1.csv")
    new = table(tmp_path, [f"{n},5" for n in range(40)], ";", "2.csv")
    feature = {"type": "number", "optional": True}
    found = check(tmp_path, {"x": feature})
    assert (found.columns[0].missing, found.columns[0].mean) == (30, 20)
    assert any('Not every file has "x"' in warning for warning in found.warnings)
    assert table_files.paths([new, old, new]) == [new, old]
    with pytest.raises(InputError, match=r"(?s)1\.csv: there is no column.*optional: true"):
        check(tmp_path, {"x": "number"})


def test_rows_keep_their_numbers_past_an_empty_one(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 12)
    write(tmp_path, "x,y\n1,a\n,\n\n3,a\n,\n", "a.csv")
    write(tmp_path, "x,y\n\n5,a\n\n6,a\n", "b.csv")
    said, column = [], Column(name="x", type="number")
    batches = bench.batches(str(tmp_path), Data(train="x"), [column], None, said.append, True)
    found = pa.Table.from_batches(batches).to_pydict()
    assert found["row"] == found["x"] == [1, 3, 5, 6]
    (note,) = said
    assert "a.csv, line 3: every cell is empty" in note and "has 2" in note


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12%", "0.12", "0", "150 %", "0.5"], [0.12, 0.12, 0, 1.5, 0.5]),
        (["0,5", "2,5%", "50%", "-0,25"], [0.5, 0.025, 0.5, -0.25]),
        (["12%", "12", "0.5", "40"], [12, 12, 0.5, 40]),
        (["12%", "0", "30%"], [12, 0, 30]),
    ],
)
def test_percentages_are_on_the_scale_of_the_numbers_beside_them(cells, expected, tmp_path):
    path = table(tmp_path, cells)
    assert bench.to_score(path, {"x": "number"})["x"] == pytest.approx(expected)


def test_the_scale_of_percentages_stays_that_of_the_training_data(tmp_path):
    column = recorded(table(tmp_path, ["12%", "0.3"]), {"type": "number"})
    assert scored(table(tmp_path, ["50%"], name="new.csv"), column) == [0.5]
