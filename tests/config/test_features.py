import pydantic
import pytest

from tidegate.config import Config, Feature
from tidegate.config.features import raw_columns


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
        ({"type": "number", "expression": "log(b)"}, "not arithmetic"),
        ({"type": "number", "expression": "1 + 2"}, "reads no column"),
        ({"type": "number", "expression": "c * 2"}, '"c", which is not a number'),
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
