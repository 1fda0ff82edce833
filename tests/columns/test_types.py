"""What holds of one type of column alone."""

import datetime
import random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tensorflow as tf

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.date import dates
from tidegate.columns.date.graph import calendar, to_iso
from tidegate.modules.features import derived

SPELLINGS = [
    *("2024-03-09", "2024/3/9", "2024-Mar-09", "20240309", "2024-03", "1969-12-31"),
    *("09.03.2024", "3/9/2024", "3/9/24", "09-03-71", "9. 3. 2024"),
    *("9 March 2024", "Sat, 9 Mar 2024", "March 9th, 2024", "09-Sept-24", "09MAR2024"),
    *("2024-03-09T17:05:00Z", "2024-03-09 07:05:00.25+02:00", "3/9/2024 5:05 PM"),
    *("3/9/2024, 12:30 am", "09.03.2024 23:59", "2024-03-09 12:00 UTC"),
    *("0001-01-01", "0069-12-31", "0000-01-01", "3/3/2024", "\xa02024-03-09\u2003", "10:61"),
    *("", "?", "soon", "2023-02-29", "2024-13-01", "31/31/2024", "9 Foo 2024", "2024-03-09 25:00"),
]


def expected(moment):
    days = (moment.date() - datetime.date(1970, 1, 1)).days
    return [moment.month, moment.day, moment.weekday(), moment.hour, days]


def test_the_calendar_is_pythons():
    start = datetime.datetime(1899, 1, 1)
    moments = [start + datetime.timedelta(hours=131 * n) for n in range(15_000)]
    found = calendar(tf.constant([moment.isoformat() for moment in moments]))
    np.testing.assert_array_equal(found, [expected(moment) for moment in moments])


def drawn_spellings(count):
    """Parts of dates in every order, so that most are near misses."""
    pick = random.Random(0).choice
    numbers = ["1", "03", "3", "09", "12", "13", "29", "31", "68", "69", "0001", "1999", "2024"]
    parts = [*numbers, *numbers, "Feb", "MARCH", "sept", "marc", "marzo", "1st", "9."]
    times = ["", "", "", "T17:05:00Z", " 5:05 pm", ", 12:30AM", " 24:00", " 7:60", " 7:05:00.5+02"]
    return [
        pick(["", "", "", "Sat ", "Sunday, "])
        + pick(["-", "/", ".", " ", ". ", ""]).join(pick(parts) for _ in range(pick([3, 3, 3, 2])))
        + pick(times)
        for _ in range(count)
    ]


@pytest.mark.parametrize("order", ["dmy", "mdy", "ymd", None])
def test_a_served_date_is_read_as_the_reader_reads_it(order):
    texts = [f" {text} " for text in (*SPELLINGS, *drawn_spellings(20_000))]
    read = dates.parse(pc.utf8_trim_whitespace(pa.array(texts)), order).to_pylist()
    assert sum(map(bool, read)) > 300
    wanted = [
        expected(datetime.datetime.fromisoformat(iso)) if iso else [np.nan] * 5 for iso in read
    ]
    # The gate sends the model what the reader made of the text, and a client the text itself.
    for sent in (texts, [iso or "" for iso in read]):
        found = calendar(to_iso(tf.constant(sent), order)).numpy()
        agrees = np.isclose(found, wanted, rtol=0, equal_nan=True).all(axis=1)
        assert not [text for text, same in zip(sent, agrees, strict=True) if not same]


SIZES = np.arange(1, 201)


def log_of_a_column(sizes):
    return derived.computed("log(x)", {"x": tf.constant(sizes, tf.float32)}, {}).numpy()


def length_of_a_text(sizes):
    texts = tf.constant([["a" * size] for size in sizes])
    return COLUMN_TYPES["text"].graph.values(texts)[0].numpy()[:, 0]


@pytest.mark.parametrize("made", [log_of_a_column, length_of_a_text])
def test_a_derived_number_has_the_same_bits_alone_and_in_a_batch(made):
    alone = np.concatenate([made([size]) for size in SIZES])
    assert alone.tolist() == made(SIZES).tolist() == np.log(SIZES).astype(np.float32).tolist()


def test_a_date_is_moved_through_calendar_week_and_day_apart():
    values = np.array([b"2024-03-05T07:30:00", b"", b"2021-08-01T22:00:00"], object)
    by_date, by_weekday, by_hour = COLUMN_TYPES["date"].sweeps(values, np.zeros((3, 1)))

    assert [trial.point for trial in by_date.trials] == ["2021-08-01", "2024-03-05", ""]
    assert by_date.trials[1].values[1] == b"2024-03-03T22:00:00"  # Still a Sunday.
    assert by_weekday.trials[0].values.tolist() == [b"2024-03-04T07:30:00", b"2021-08-02T22:00:00"]
    assert by_hour.trials[1].values[0] == b"2024-03-05T22:30:00"


def test_only_common_words_of_a_text_are_tried_or_stored():
    texts = [f"{mood}, says customer{n}" for n in range(6) for mood in ("Awful", "fine")]
    values = np.array([each.encode() for each in texts], object)
    (sweep,) = COLUMN_TYPES["text"].sweeps(values, np.array([[1.0], [0.0]] * 6))

    assert [trial.point for trial in sweep.trials] == ["awful", "fine", "says"]
    assert sweep.trials[0].values[0] == b", says customer0"
    assert COLUMN_TYPES["text"].typical(values, 2).tolist() == [b"Awful, says ", b"fine, says "]
