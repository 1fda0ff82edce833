import dataclasses

import numpy as np
import pytest

from tests.modules.learners.made import served, training_rows, unheard
from tidegate.modules.learners.interactions import Interactions
from tidegate.modules.learners.recipes import Recipe
from tidegate.modules.learners.trees import TreeColumns, boost
from tidegate.records.encoding import Encoding


def with_slots(data, *fields):
    slots = (s.model_copy(update=f) for s, f in zip(data.encoding.slots, fields, strict=True))
    return dataclasses.replace(data, encoding=Encoding(slots=tuple(slots)))


def test_arithmetic_is_on_the_raw_values_in_arrays_and_in_the_graph():
    price, cost = np.array([120, 80, 100, np.nan, 140]), np.array([30, 10, 20, 25, 15])
    scaled = 4 * np.tanh(np.array([(price - 100) / 20, (cost - 20) / 5]) / 4)
    moments = {"centre": 100.0, "spread": 20.0}, {"centre": 20.0, "spread": 5.0}
    data = with_slots(training_rows([0, 1, 0, 1, 0], scaled), *moments)
    made = Interactions(data, np.array([2, 1]))
    found = made.numbers(data.rows.features)
    expected = np.column_stack([price + cost, price - cost, price * cost, price / cost])
    assert found == pytest.approx(expected, rel=1e-3, nan_ok=True)
    np.testing.assert_array_equal(served(made.number_tensor, data.rows.features), found)


def test_a_pair_that_few_rows_have_gets_no_id_of_its_own():
    shop, item = np.repeat([[1, 1, 2, 2], [1, 2, 1, 2]], [5, 4, 1, 9], axis=1)
    data = training_rows(shop % 2, categories=[shop, item])
    made = Interactions(data, np.ones(2))
    found = made.ids(data.rows.features)
    assert found[:, 0].tolist() == [1] * 5 + [0] * 5 + [2] * 9
    np.testing.assert_array_equal(served(made.id_tensor, data.rows.features), found)


def test_monotone_numbers_and_an_entitys_own_values_take_no_part():
    random = np.random.default_rng(0)
    data = training_rows([0, 1] * 20, random.normal(size=(2, 40)), random.integers(1, 3, (2, 40)))
    made = Interactions(with_slots(data, {"monotone": 1}, {}, {"by_entity": True}, {}), np.ones(4))
    assert not len(made.number_slots) and not len(made.pair_slots)


def test_a_code_takes_no_part_in_arithmetic():
    data = training_rows([0, 1] * 20, np.random.default_rng(0).normal(size=(3, 40)))
    made = Interactions(with_slots(data, {"is_code": True}, {}, {}), np.array([3, 2, 1]))
    assert made.number_slots.tolist() == [1] * 4


def test_trees_learn_what_only_a_pair_decides():
    random = np.random.default_rng(0)
    shop, item = random.integers(1, 13, (2, 3000))
    data = training_rows(random.integers(0, 2, (13, 13))[shop, item], categories=[shop, item])
    columns = TreeColumns(data, Interactions(data, np.ones(2)))
    plain, paired = (
        data.loss(boost(columns, Recipe("", 8, 0.3, 20, interactions=i), (), unheard).held_out)
        for i in (False, True)
    )
    assert paired < 0.1 and plain > 0.3
