import dataclasses

import numpy as np
import pytest

from tests.modules.tables.blend.lessons import lesson, served, unheard
from tidegate.modules.tables.blend import lesson as lesson_module
from tidegate.modules.tables.blend import members
from tidegate.modules.tables.trees.boosting import boost
from tidegate.modules.tables.trees.columns import Columns, View
from tidegate.modules.tables.trees.recipes import Recipe, recipes
from tidegate.modules.tables.trees.screening import screen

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
    return lesson(labels, [x, gappy], [few, many], **fields)


@pytest.mark.parametrize(
    ("classes", "most_values", "on_linear"), [(2, 8, False), (2, 99, True), (4, 2, True)]
)
def test_the_graph_gives_held_out_rows_the_scores_that_lightgbm_gave(
    classes, most_values, on_linear, monkeypatch
):
    monkeypatch.setattr(lesson_module, "_CELLS_IN_A_BATCH", 400)
    taught = mixed(classes, single_fold=True)
    columns, base = Columns(taught), members.linear_member(taught, unheard)
    recipe = dataclasses.replace(SMALL, most_values=most_values, on_linear=on_linear)
    member = members.trees_member(columns, recipe, base, unheard)
    rows = taught.rows.take(taught.held_out)
    logits = served(lambda fed: members.logits(columns, [(member, 1)], fed, None), rows.features)
    means = taught.objective.means
    found = means(taught.objective.from_logits(logits))
    assert found == pytest.approx(means(member.held_out), abs=1e-5)
    assert taught.loss(member.held_out) < 0.8 * np.log(classes)


def test_each_fold_finds_its_own_columns_in_the_graph():
    taught = mixed(3)
    columns = Columns(taught)
    matrix = served(columns.matrix, taught.rows.features)
    for fold in taught.folds:
        view, rows = View(columns, fold, most_values=8), taught.outside(fold)
        np.testing.assert_array_equal(matrix[rows][:, view.places], view.matrix(rows))


def test_a_rows_statistics_come_from_neither_its_own_part_nor_the_held_out_one():
    taught = mixed()
    labels, values = taught.rows.labels, taught.rows.features["ids"][:, -1]
    found = View(Columns(taught), 0, most_values=8).matrix(np.arange(len(labels)))
    for row in range(20):
        same = values == values[row]
        known = same & (taught.parts != 0) & (taught.parts != taught.parts[row])
        share = (labels[known].sum() + 10 * labels.mean()) / (known.sum() + 10)
        assert found[row, -2:] == pytest.approx([same.sum(), share], rel=1e-5)


def test_a_category_of_pure_noise_fools_neither_the_trees_nor_their_score():
    random = np.random.default_rng(0)
    taught = lesson(random.integers(0, 2, 1000), categories=[random.integers(1, 400, 1000)])
    boosted = boost(Columns(taught), dataclasses.replace(SMALL, rounds=400), (), unheard)
    assert taught.loss(boosted.held_out) == pytest.approx(np.log(2), abs=0.015)
    assert boosted.curve[-1][0] < 60


def test_the_seed_decides_the_trees_and_the_number_of_cores_does_not(monkeypatch, capfd):
    def scores(seed, cores):
        monkeypatch.setattr("tidegate.modules.tables.trees.boosting.CORES", cores)
        recipe = dataclasses.replace(SMALL, row_share=0.7, column_share=0.5, random_cuts=True)
        return boost(Columns(mixed(seed=seed)), recipe, (), unheard).held_out.tolist()

    assert scores(1, cores=1) == scores(1, cores=4) != scores(2, cores=1)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 1], [0] * 9 + [1] * 9 + [2]])
@pytest.mark.parametrize("spread", [0, 1])
def test_every_member_copes_with_a_handful_of_rows(labels, spread):
    taught = lesson(labels, [spread * np.arange(len(labels))], [np.ones(len(labels))])
    base = members.linear_member(taught, unheard)
    for recipe in recipes(taught, "normal"):
        member = members.trees_member(Columns(taught), recipe, base, unheard)
        assert np.isfinite(taught.loss(member.held_out))


@pytest.mark.parametrize("classes", [2, 10, 100, 2000])
def test_no_number_of_classes_takes_a_booster_past_its_leaves(classes):
    taught = lesson(np.arange(10_000) % classes, [np.zeros(10_000)])
    for recipe in recipes(taught, "best"):
        assert 0 < recipe.rounds * recipe.leaves * taught.objective.outputs * 5 <= 500_000


def test_screening_keeps_the_columns_that_matter_and_drops_most_noise():
    random = np.random.default_rng(0)
    numbers, category = random.normal(size=(150, 7000)), random.integers(1, 4, 7000)
    signal = 1.5 * (numbers[7] + numbers[90] + 2 * (category == 2) - 1) + random.logistic(size=7000)
    taught = lesson(signal > 0, numbers, [category])
    selection = screen(taught)
    assert {7, 90, 150} <= set(selection.slots) and len(selection.slots) < 40
    narrow = selection.lesson(taught)
    assert list(narrow.rows.features["ids"][:, -1] - narrow.encoding.first_ids[-1]) == list(
        category
    )


def test_screening_leaves_a_table_whose_columns_all_matter(monkeypatch):
    monkeypatch.setattr("tidegate.modules.tables.trees.screening._COSTLY_CELLS", 0)
    numbers = np.random.default_rng(0).normal(size=(40, 1000))
    assert screen(lesson(numbers.sum(axis=0) > 0, numbers)) is None
