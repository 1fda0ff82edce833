"""What holds of one type of column alone."""

import numpy as np
import pytest
import tensorflow as tf

from tidegate.columns import COLUMN_TYPES
from tidegate.modules.features import derived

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
