import numpy as np
import pytest

from tidegate.config import expression

COLUMNS = {
    "gain": np.array([10.0, 0.0]),
    "loss": np.array([4.0, 3.0]),
    "class": np.array([1.0, 2.0]),
    "größe": np.array([2.0, 3.0]),
    "Body Mass (g)": np.array([3000.0, 4500.0]),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gain - loss", [6, -3]),
        ("-(gain + 2) * loss / 2", [-24, -3]),
        ("größe ** 2 + class", [5, 11]),
        ("`Body Mass (g)` / 1e3", [3, 4.5]),
    ],
)
def test_arithmetic(text, expected):
    np.testing.assert_allclose(expression.evaluate(text, COLUMNS.__getitem__, float), expected)


def test_columns_are_listed_once_in_order():
    assert expression.columns("loss / (gain + loss) * 2") == ("loss", "gain")


@pytest.mark.parametrize(
    "text",
    ["__import__('os').getcwd()", "gain.real", "gain[0]", "gain if loss else 1", "'a'", "", "a +"],
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="not arithmetic"):
        expression.columns(text)


@pytest.mark.parametrize("text", ["a * " + "9" * 400, "a - 1e999", "(" * 600 + "a" + ")" * 600])
def test_what_is_past_a_limit_is_refused_with_the_limit(text):
    with pytest.raises(ValueError, match=r"(3\.4e\+38|500 characters long) at most"):
        expression.columns(text)
