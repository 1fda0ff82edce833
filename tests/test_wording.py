import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegate.wording import apart, figure, rough, signed


@pytest.mark.parametrize(
    ("value", "spelt"),
    [
        (0, "0.0000"),
        (0.87372, "0.8737"),
        (-12.34567, "-12.346"),
        (1234.56, "1,234.6"),
        (1234567.2, "1,234,567"),
        (0.0012346, "0.001235"),
        (3.2e-5, "3.2e-05"),
        (4.5678e17, "4.568e+17"),
        (math.nan, "nan"),
    ],
)
def test_a_figure_is_readable_at_any_scale(value, spelt):
    assert figure(value) == spelt


def test_a_change_has_the_precision_of_its_score():
    assert [signed(0.00123, 0.87), signed(-123.4, 56789), signed(-1e-9, 0.87)] == [
        "+0.0012",
        "-123",
        "0.0000",
    ]


@settings(derandomize=True, max_examples=100)
@given(st.floats(-30, 30), st.floats(-9, 0))
def test_two_scores_that_differ_look_different_and_near_their_values(size, distance):
    first = 10**size
    shown = apart(first, first * (1 + 10**distance))
    assert shown[0] != shown[1]
    assert float(shown[0].replace(",", "")) == pytest.approx(first, rel=0.011, abs=0)


@pytest.mark.parametrize(
    ("value", "error", "spelt"),
    [
        (45, -12.34, "45.0"),
        (1_700_000_123.4, 250, "1,700,000,123"),
        (1.23456789, 2e-5, "1.2345679"),
        (4.5678e17, 1e17, "4.568e+17"),
        (0, 3e-9, "0"),
        (-0.01, 20, "0.0"),
        (7.25, 0, "7.25"),
    ],
)
def test_a_value_is_spelt_as_finely_as_its_error(value, error, spelt):
    assert rough(value, error) == spelt
