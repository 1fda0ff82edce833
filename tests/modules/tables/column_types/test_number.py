import numpy as np
import pytest
import tensorflow as tf

from tidegate.config import Feature
from tidegate.modules.features import derived
from tidegate.modules.tables.column_types import text

SIZES = np.arange(1, 201)


def log_of_a_column(sizes):
    return derived.computed("log(x)", {"x": tf.constant(sizes, tf.float32)}, {}).numpy()


def length_of_a_text(sizes):
    texts = tf.constant([["a" * size] for size in sizes])
    return text.values({"x": texts}, {"x": Feature(type="text")})[0].numpy()[:, 0]


@pytest.mark.parametrize("made", [log_of_a_column, length_of_a_text])
def test_a_derived_number_has_the_same_bits_alone_and_in_a_batch(made):
    alone = np.concatenate([made([size]) for size in SIZES])
    assert alone.tolist() == made(SIZES).tolist() == np.log(SIZES).astype(np.float32).tolist()
