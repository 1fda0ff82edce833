import pytest

from tests.sources.bench import as_csv, people, write
from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.pipeline import commands


def check(folder, **sections):
    data = {"train": write(folder, as_csv(people())), "label": "churn"}
    return commands.check(Config(name="test", data=data, **sections))


def test_a_slice_may_be_by_any_column_of_the_file_but_no_other(tmp_path):
    features = {"age": "number"}
    assert check(tmp_path, features=features, gate={"slices": ["class", ["ZIP", "age"]]}).rows
    with pytest.raises(InputError, match=r'gate\.slices: "zipp" is not .* Did you mean "zip"'):
        check(tmp_path, features=features, gate={"slices": ["zipp"]})


def test_a_cross_must_be_of_the_features_that_were_inferred(tmp_path):
    assert check(tmp_path, model={"crosses": [["name", "zip"]]}).rows
    with pytest.raises(InputError, match=r'model\.crosses: "town" is not among the features'):
        check(tmp_path, model={"crosses": [["name", "town"]]})
