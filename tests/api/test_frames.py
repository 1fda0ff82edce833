"""A DataFrame reads as the CSV file that pandas would write of it."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from tests.sources.bench import to_score, write
from tidegate.api import frames
from tidegate.columns import values
from tidegate.config import loading
from tidegate.errors import InputError


def as_read(frame, image=None):
    table = parquet.read_table(io.BytesIO(frames.as_parquet(frame, image)))
    columns = zip(table.column_names, table.columns, strict=True)
    return {name: values.as_text(column.combine_chunks()).to_pylist() for name, column in columns}


def as_in_csv(frame):
    text = frame.to_csv(index=False)
    options = {"dtype": str, "keep_default_na": False, "skip_blank_lines": False}
    return pd.read_csv(io.StringIO(text), **options).to_dict("list")


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, "two", None]),
        pd.Series([2**70, 1, None], dtype=object),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series(["a", None, "Zoë"], dtype="string"),
        pd.Series([0.5, np.nan, 1.25], dtype="float16"),
        pd.Series([0.5, np.nan, 1.5], dtype="Sparse[float]"),
        pd.Series(["a", None, 3], dtype="category"),
        pd.Series([[1, 2], None, [3]]),
        pd.Series([decimal.Decimal("1.5"), None, decimal.Decimal("2.5")]),
        pd.Series(pd.cut([1, 5, np.nan], [0, 2, 9])),
        pd.Series(pd.period_range("2024-01", periods=3, freq="M")),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_type_that_parquet_lacks(column):
    frame = pd.DataFrame({"n": [1, 2, 3], 7: column})
    assert as_read(frame) == as_in_csv(frame)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.integers() | st.text("aß ,\"'=1", min_size=1), min_size=1))
def test_any_mixture_of_cells(cells):
    frame = pd.DataFrame({"n": 1, "cells": pd.Series(cells, dtype=object)})
    assert as_read(frame) == as_in_csv(frame)


def test_only_an_index_with_a_name_is_a_column():
    frame = pd.DataFrame({"id": ["b", "a"], "x": [1, 2]}, index=[9, 4])
    assert as_read(frame) == as_read(frame.set_index("id")) == as_in_csv(frame)
    assert as_read(frame.set_index("id", drop=False)) == as_in_csv(frame)


def test_images_are_found_from_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"file": ["a.png", None, "gs://b/c.png"]})
    assert as_read(frame, "file") == {"file": [f"{tmp_path}/a.png", "", "gs://b/c.png"]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), 'two columns called "1"'),
        (pd.DataFrame({"a": []}), "no rows"),
        (np.zeros((2, 2)), "is a ndarray. Give a DataFrame"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        frames.FrameStore().name(data)


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["01", "1"], ["no", "yes"]])
def test_answers_line_up_with_the_frame_and_have_its_types(labels):
    data = pd.DataFrame({"y": labels[::-1]}, index=pd.Index([70, 30], name="id"))
    classes = tuple(as_read(pd.DataFrame({"y": labels}))["y"])
    written = frames.as_parquet(pd.DataFrame({"id": ["70", "30"], "prediction": classes[::-1]}))
    scores = frames.predictions(written, classes, data)
    assert (scores.prediction == data.y).all()
    assert scores.sort_values("id").id.tolist() == [30, 70]


@pytest.mark.parametrize(
    "cells",
    [
        [pd.Timestamp("2024-03-09 15:00+01:00"), None, pd.Timestamp("2024-03-09 15:00-05:00")],
        [datetime.datetime(2024, 3, 9, 15), None, pd.Timestamp("2024-03-09 15:00+09:00")],
        [datetime.date(2024, 3, 9), None, datetime.datetime(2024, 3, 9, 15)],
    ],
)
def test_each_time_keeps_its_own_clock_and_offset(cells):
    frame = pd.DataFrame({"n": 1, "at": pd.Series(cells, dtype=object)})
    assert as_read(frame) == as_in_csv(frame)


def test_a_column_with_the_name_of_an_output_keeps_its_type():
    data = pd.DataFrame({"high": [7], "low": [1.5]})
    written = pd.DataFrame({"key_high": ["7"], "kept_low": "1.5", "prediction": 2.0, "low": 1.0})
    scores = frames.predictions(frames.as_parquet(written), (), data)
    assert scores.to_dict("records") == [
        {"key_high": 7, "kept_low": 1.5, "prediction": 2, "low": 1}
    ]


def test_the_ids_of_an_arrow_table_keep_their_digits():
    ids = [2**53 + 1, None, 2**62 + 1]
    table = pa.table({"id": ids, "n": [1, 2, 3]})
    texts = as_read(table)["id"]
    assert texts == [str(ids[0]), "", str(ids[2])]
    written = frames.as_parquet(pd.DataFrame({"id": texts, "prediction": 0.5}))
    assert frames.predictions(written, (), table).id.tolist() == ids


@pytest.mark.parametrize("key", [None, "c"])
def test_a_row_that_gets_no_answer_keeps_its_place(key, tmp_path):
    cells = {"x": [1, None, 3, "x", np.nan, 6], "c": ["a", None, "b", "c", " ", "d"]}
    data = pd.DataFrame(cells, index=[9, 8, 7, 7, 5, 4])
    read = to_score(write(tmp_path, frames.as_parquet(data)), {"x": "number"}, key="c")
    names = {"c": read["c"]} if key else {"row": [1, 3, 5]}
    written = frames.as_parquet(pd.DataFrame({**names, "prediction": read["x"]}))
    scores = frames.predictions(written, (), data)
    assert scores.index.equals(data.index)
    assert scores.prediction.fillna(0).tolist() == [1, 0, 3, 0, 0, 6]
    assert scores.iloc[:, 0].tolist() == (cells["c"] if key else [1, 2, 3, 4, 5, 6])


DAYS = pd.Series(pd.to_datetime(["2024-03-09", "2024-07-09"]))


@pytest.mark.parametrize("shops", [[7, 12], [7.0, 12.0], ["7.0", " 12"]])
@pytest.mark.parametrize(
    ("days", "zone"),
    [
        (DAYS, None),
        (DAYS.dt.date, None),
        (DAYS.astype(str), None),
        (DAYS.dt.tz_localize("UTC"), None),
        (DAYS.dt.tz_localize("Europe/Paris").dt.tz_convert("UTC"), "Europe/Paris"),
        (DAYS.dt.tz_localize("+05:30"), "+05:30"),
    ],
)
def test_forecasts_merge_with_the_frame_that_they_were_made_of(shops, days, zone):
    plan = pd.DataFrame({"shop": shops, "day": days, "price": [1, 2]})
    data = {"train": "plan.csv", "label": "units", "entity": "shop", "time": "day", "forecast": 1}
    config = loading.from_tree({"name": "plan", "data": data})
    made = pd.DataFrame({"shop": ["12", "7"], "day": ["2024-07-09", "2024-03-09"]})
    assert frames.with_own_types(made, plan, config, zone).merge(plan).price.tolist() == [2, 1]
