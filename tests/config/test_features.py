import pydantic
import pytest

from tidegate.config import Config, Feature
from tidegate.config.features import columns, raw_columns, untyped, with_types


def config(features, **model):
    return Config(name="t", data={"train": "t", "label": "y"}, features=features, model=model)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({"type": "category", "buckets": [1]}, "`buckets` is for a number"),
        ({"type": "number", "hash": 5}, "`hash` is for a category"),
        ({"type": "date", "expression": "b + 1"}, "`expression` is for a number"),
        ({"type": "number", "buckets": [2, 1]}, "ascending"),
        ({"type": "number", "buckets": []}, "ascending"),
        ({"type": "category", "hash": 1}, "greater than or equal to 2"),
        ({"type": "number", "expression": "b % 2"}, "not arithmetic"),
        ({"expression": "logg(b)"}, 'not a function of expressions. Did you mean "log"'),
        ({"expression": "min(b)"}, r"write min\(a, b"),
        ({"expression": "days_between(d, 3)"}, "write days_between"),
        ({"expression": "days_between(d, e) + d"}, '"d" as a date and as a number'),
        ({"function": "f.py"}, "file.py:function"),
        ({"function": "f.py:f", "expression": "b"}, "both"),
        ({"function": "f.py:f", "columns": []}, "list the columns"),
        ({"function": "f.py:f", "columns": {"d": "float"}}, "The types are number"),
        ({"function": "f.py:f", "columns": ["b", "b"]}, "each column once"),
        ({"function": "f.py:f", "columns": {"b": "date"}}, 'reads "b" as a date'),
        ({"function": "f.py:f", "columns": ["y"]}, "is data.label"),
        ({"type": "number", "columns": ["b"]}, "what a `function` is called with"),
        ({"type": "number", "expression": "1 + 2"}, "reads no column"),
        ({"type": "number", "expression": "c * 2"}, '"a" reads "c" as a number'),
    ],
)
def test_a_feature_that_cannot_be_built_is_refused(feature, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        config({"a": feature, "b": "number", "c": "category"})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"crosses": [["a"]]}, "two or more"),
        ({"crosses": [["a", "b", "a"]]}, "each once"),
        ({"crosses": [["a", "b"], ["b", "a"]]}, "given twice"),
        ({"hidden_units": []}, "at least one width"),
    ],
)
def test_a_model_that_cannot_be_built_is_refused(model, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        config({"a": "number", "b": "category"}, **model)


def test_an_expression_reads_its_operands_and_not_its_own_name():
    features = {"net": Feature(type="number", expression="gain - `a b`"), "c": Feature(type="date")}
    assert raw_columns(features) == {"gain": "number", "a b": "number", "c": "date"}


def test_an_expression_reads_dates_and_categories_as_such():
    made = Feature(expression='days_between(start, end) * (plan == "a b") + log', missing=[-1])
    found = {column.name: (column.type, bool(column.missing)) for column in columns({"x": made})}
    dates = dict.fromkeys(["start", "end"], ("date", True))
    assert found == {**dates, "plan": ("category", False), "log": ("number", True)}


def test_a_functions_columns_take_their_types_from_other_features_and_then_from_the_data():
    features = config({"x": {"function": "f.py:f", "columns": ["a", "b"]}, "b": "date"}).features
    assert untyped(features) == ["a"]
    settled = with_types(features, {"a": "number"})
    assert raw_columns(settled) == {"a": "number", "b": "date"} and not untyped(settled)
    assert features["x"].own_code == ("f.py", "f")
