"""The `data` section refuses settings that could not work."""

import pydantic
import pytest

from tidegate.config import Data


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"separator": "::"}, "one ASCII character"),
        ({"encoding": "utf-9"}, "not an encoding"),
        ({"encoding": "base64"}, "not an encoding"),
        ({"label": "y", "key": "y"}, "both label and key"),
        ({"label": "y", "split_by": "y"}, "split_by cannot be the label"),
        ({"validation_share": 0.5, "eval_share": 0.5}, "nothing to train on"),
        ({"train": []}, "a list such as"),
        ({"train": ["a.csv", ["b.csv"]]}, "a list such as"),
        ({"train": ["a", "b"], "kind": "images"}, "cannot be a list for images"),
        ({"window": "28"}, "not a length of time"),
        ({"window": "0d"}, "not a length of time"),
        ({"max_age": "1 month"}, "not a length of time"),
        ({"unlabelled": "drop"}, "'stop' or 'skip'"),
        ({"label": "y", "ignore": ["y"]}, "both label and in ignore"),
    ],
)
def test_refusals(settings, problem):
    with pytest.raises(pydantic.ValidationError, match=problem):
        Data(**{"train": "people.csv", **settings})


@pytest.mark.parametrize(("word", "separator"), [("tab", "\t"), ("\\t", "\t"), ("space", " ")])
def test_separators_by_name(word, separator):
    assert Data(train="people.csv", separator=word).separator == separator
