import types

import pytest

from tidegate.config import Model, Train
from tidegate.modules.learners.candidates import NETWORK, asked_for, ignored_settings


def task(model, train):
    return types.SimpleNamespace(model=Model(name="auto", **model), train=Train(**train))


@pytest.mark.parametrize(
    ("model", "train", "is_kept"),
    [
        ({"dropout": 0.2}, {}, True),
        ({}, {"epochs": 30}, True),
        ({}, {"learning_rate": 0.1}, True),
        ({"batch_norm": True}, {"seed": 1, "refit": True, "device": "cpu"}, False),
    ],
)
def test_a_race_cannot_drop_a_network_that_the_user_set_up(model, train, is_kept):
    assert (NETWORK in asked_for(task(model, train))) == is_kept


def test_settings_that_no_member_reads_are_named():
    given = task({"batch_norm": True}, {"epochs": 3, "seed": 1})
    assert ignored_settings(given, [NETWORK]) == ["The model auto ignores model.batch_norm."]
    assert ignored_settings(given, []) == ["The model auto ignores model.batch_norm, train.epochs."]
