import numpy as np
import pytest
import tensorflow as tf

from tidegate.config import expression
from tidegate.modules.tables.derived.expressions import computed
from tidegate.records.dataset import Column

NAN = np.nan
VALUES = {
    "a": [1.0, -3.0, 12.0, NAN],
    "b": [2.0, -3.0, NAN, 5.0],
    "start": ["2023-12-31", "2024-03-01T23", "", "2024-02-30"],
    "end": ["2024-03-01T05:30:00", "2024-02-28", "2024-01-01", "2024-01-01"],
    "plan": ["pro", " pro ", "free", "?"],
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > 1", [0, 0, 1, NAN]),
        ("a >= b", [0, 1, NAN, NAN]),
        ("(a == b) + (a != 1) * 2", [0, 3, NAN, NAN]),
        ("-3 < a <= 12", [1, 0, 1, NAN]),
        ("log(abs(a))", [0, np.log(3), np.log(12), NAN]),
        ("log(a) < 1", [1, NAN, 0, NAN]),
        ("min(a, b, 0)", [0, -3, NAN, NAN]),
        ("max(0, a)", [1, 0, 12, NAN]),
        ("days_between(start, end)", [61, -2, NAN, NAN]),
        ("days_between('2024-01-01', end)", [60, 58, 0, 0]),
        ('plan == "pro"', [1, 1, 0, NAN]),
        ("plan != 'pro'", [0, 0, 1, NAN]),
        ('plan == ""', [0, 0, 0, 1]),
    ],
)
def test_what_is_made_of_a_missing_value_is_missing(text, expected):
    inputs = {name: tf.constant(values)[:, tf.newaxis] for name, values in VALUES.items()}
    types = expression.column_types(text)
    columns = {name: Column(name=name, type=type_) for name, type_ in types.items()}
    np.testing.assert_allclose(computed(text, inputs, columns)[:, 0], expected, rtol=1e-6)
