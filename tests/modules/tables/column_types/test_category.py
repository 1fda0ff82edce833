import itertools
import sys

import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tidegate.columns import values
from tidegate.modules.tables.column_types.category import cleaned


def test_a_served_category_is_cleaned_as_the_reader_cleans_it():
    spaces = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
    cores = ["3.0", "-3.0", "3.00", "a3.0", "TRUE", "False", "truer", "", "é", "a  b", "3.0\n3.0"]
    padding = ["", "\u200b", "\u180e", "\ufeff", *spaces]
    texts = ["".join(parts) for parts in itertools.product(padding, cores, padding)]
    read = values.as_categories(pc.utf8_trim_whitespace(pa.array(texts))).to_pylist()
    assert [text.decode() for text in cleaned(tf.constant(texts)).numpy()] == read
