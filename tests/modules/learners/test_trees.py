import dataclasses

import numpy as np
import pytest

from tests.modules.learners.made import material, served, training_rows, unheard
from tidegate.modules.learners import folds, members
from tidegate.modules.learners.interactions import Interactions
from tidegate.modules.learners.recipes import Recipe, portfolio, scaled
from tidegate.modules.learners.screening import ColumnSelection, screen
from tidegate.modules.learners.trees import FoldView, TreeColumns, boost
from tidegate.targets.objectives import Poisson, Tweedie

SMALL = Recipe("small", leaves=6, rounds=30, learning_rate=0.3, min_rows=5)


def mixed(classes=2, rows=600, **fields):
    random = np.random.default_rng(0)
    x, few, many = (
        random.normal(size=rows),
        random.integers(0, 4, rows),
        random.integers(0, 30, rows),
    )
    signal = x + (few == 2) + random.normal(size=30)[many]
    gappy = np.where(random.random(rows) < 0.3, np.nan, signal)
    labels = np.argsort(np.argsort(signal + random.normal(size=rows) / 2)) * classes // rows
    return training_rows(labels, [x, gappy], [few, many], **fields)


@pytest.mark.parametrize(
    ("classes", "most_values", "on_linear"), [(2, 8, False), (2, 99, True), (4, 2, True)]
)
def test_the_graph_gives_held_out_rows_the_scores_that_lightgbm_gave(
    classes, most_values, on_linear, monkeypatch
):
    monkeypatch.setattr(folds, "_CELLS_IN_A_BATCH", 400)
    data = mixed(classes, single_fold=True)
    given = material(data, Interactions(data, np.ones(4)))
    given.note(members.linear_member(given, unheard))
    recipe = dataclasses.replace(
        SMALL, most_values=most_values, on_linear=on_linear, interactions=classes > 2
    )
    member = members.trees_member(given, unheard, recipe)
    assert bool(member.linear) == on_linear
    rows = data.rows.take(data.held_out)
    logits = served(
        lambda fed: members.blended_logits(given, [(member, 1)], fed, None), rows.features
    )
    means = data.objective.means
    found = means(data.objective.from_logits(logits))
    assert found == pytest.approx(means(member.held_out), abs=1e-5)
    assert data.loss(member.held_out) < 0.8 * np.log(classes)


def test_each_fold_finds_its_own_columns_in_the_graph():
    data = mixed(3)
    columns = TreeColumns(data, Interactions(data, np.ones(4)))
    matrix = served(columns.matrix, data.rows.features)
    for fold in data.folds:
        recipe = dataclasses.replace(SMALL, interactions=fold % 2)
        view, rows = FoldView(columns, fold, recipe), data.outside(fold)
        assert len(view.places) == (3 + 4) + fold % 2 * (4 + 4)
        np.testing.assert_array_equal(matrix[rows][:, view.places], view.matrix(rows))


@pytest.mark.parametrize("holds_out", [True, False])
def test_a_rows_statistics_come_from_neither_its_own_part_nor_the_held_out_one(holds_out):
    data = mixed(holds_out=holds_out)
    labels, values = data.rows.labels, data.rows.features["ids"][:, -1]
    found = FoldView(TreeColumns(data), 0, SMALL).matrix(np.arange(len(labels)))
    for row in range(20):
        same = values == values[row]
        known = same & ((data.parts != 0) | (not holds_out)) & (data.parts != data.parts[row])
        share = (labels[known].sum() + 10 * labels.mean()) / (known.sum() + 10)
        assert found[row, -2:] == pytest.approx([same.sum(), share], rel=1e-5)


def test_a_category_of_pure_noise_fools_neither_the_trees_nor_their_score():
    random = np.random.default_rng(0)
    data = training_rows(random.integers(0, 2, 1000), categories=[random.integers(1, 400, 1000)])
    boosted = boost(TreeColumns(data), dataclasses.replace(SMALL, rounds=400), (), unheard)
    assert data.loss(boosted.held_out) == pytest.approx(np.log(2), abs=0.015)
    assert boosted.curve[-1][0] < 60


def test_with_many_held_out_rows_boosting_stops_once_it_gains_next_to_nothing(monkeypatch):
    def last_round():
        slow = dataclasses.replace(SMALL, rounds=100, learning_rate=1e-5)
        return boost(TreeColumns(mixed(single_fold=True)), slow, (), unheard).curve[-1][0]

    assert last_round() == 100
    monkeypatch.setattr("tidegate.modules.learners.trees._MANY_HELD_OUT", 100)
    assert last_round() == 30


def test_the_seed_decides_the_trees_and_the_number_of_cores_does_not(monkeypatch, capfd):
    def scores(seed, cores):
        monkeypatch.setattr("tidegate.modules.learners.trees.CORES", cores)
        recipe = dataclasses.replace(SMALL, row_share=0.7, column_share=0.5, random_cuts=True)
        return boost(TreeColumns(mixed(seed=seed)), recipe, (), unheard).held_out.tolist()

    assert scores(1, cores=1) == scores(1, cores=4) != scores(2, cores=1)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 1], [0] * 9 + [1] * 9 + [2]])
@pytest.mark.parametrize("spread", [0, 1])
def test_every_member_copes_with_a_handful_of_rows(labels, spread):
    data = training_rows(labels, [spread * np.arange(len(labels))], [np.ones(len(labels))])
    given, whole = (
        material(d, Interactions(data, np.ones(2)))
        for d in (data, data.with_rows(data.rows, holds_out=False))
    )
    given.note(base := members.linear_member(given, unheard))
    whole.note(base.refit(whole, unheard))
    for recipe in portfolio(data, "best"):
        member = members.trees_member(given, unheard, recipe)
        assert np.isfinite(data.loss(member.held_out))
        assert np.isfinite(member.refit(whole, unheard).forest.bias).all()


@pytest.mark.parametrize("classes", [2, 10, 100, 2000])
def test_no_number_of_classes_takes_a_booster_past_its_leaves(classes):
    data = training_rows(np.arange(10_000) % classes, [np.zeros(10_000)])
    for recipe in (scaled(each, data, "best") for each in portfolio(data, "best")):
        assert 0 < recipe.rounds * recipe.leaves * data.objective.outputs * 5 <= 500_000


def test_screening_keeps_the_columns_that_matter_and_drops_most_noise(monkeypatch):
    # The table is large with all its columns, and is not with half of them.
    monkeypatch.setattr(folds, "_ALWAYS_BAGGED_ROWS", 0)
    monkeypatch.setattr(folds, "_MOST_BAGGED_CELLS", 1_000_000)
    random = np.random.default_rng(0)
    numbers, category = random.normal(size=(150, 7000)), random.integers(1, 4, 7000)
    signal = 1.5 * (numbers[7] + numbers[90] + 2 * (category == 2) - 1) + random.logistic(size=7000)
    data = training_rows(signal > 0, numbers, [category])
    selection = screen(data)
    assert {7, 90, 150} <= set(selection.slots) and len(selection.slots) < 40
    narrow = selection.training_rows(data)
    assert list(narrow.rows.features["ids"][:, -1] - narrow.encoding.first_ids[-1]) == list(
        category
    )


def test_screening_leaves_a_table_whose_columns_all_matter(monkeypatch):
    monkeypatch.setattr("tidegate.modules.learners.screening._COSTLY_CELLS", 0)
    numbers = np.random.default_rng(0).normal(size=(40, 1000))
    assert screen(training_rows(numbers.sum(axis=0) > 0, numbers)) is None


def test_screening_keeps_the_folds_a_horizon_apart():
    data = mixed(groups=np.arange(600) // 10, grouping="time").with_gaps(8)
    narrow = ColumnSelection(data.encoding, (0, 2)).training_rows(data)
    for fold in narrow.folds:
        learnt, tested = (narrow.rows.groups[of(fold)] for of in (narrow.inside, narrow.outside))
        assert np.abs(np.subtract.outer(learnt, tested)).min() == 8


@pytest.mark.parametrize("objective", [Poisson(), Tweedie()])
def test_a_fold_may_have_only_zeros_to_learn_from(objective):
    data = mixed(single_fold=True)
    data = data.relabelled(np.float32(data.parts == 0), objective)
    found = boost(TreeColumns(data), SMALL, (), lambda share, loss: None).held_out
    assert np.isfinite(found).all() and found.max() < data.prior + 1e-6
