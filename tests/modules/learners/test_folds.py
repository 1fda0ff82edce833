import numpy as np
import pytest
from sklearn.metrics import log_loss

from tests.modules.learners.made import training_rows


def of(labels, **fields):
    return training_rows(labels, [np.zeros(len(labels))], **fields)


def test_every_row_is_held_out_once_and_a_rare_class_is_spread_evenly():
    data = of(np.arange(1000) < 10)
    assert sorted(data.held_out) == list(range(1000))
    assert [data.rows.labels[data.outside(fold)].sum() for fold in data.folds] == [2] * 5


@pytest.mark.parametrize(("groups", "folds"), [(60, 5), (3, 3)])
def test_no_group_is_on_both_sides_of_a_fold(groups, folds):
    random = np.random.default_rng(0)
    group = random.integers(0, groups, 500)
    data = of(random.integers(0, 2, 500), groups=group / 7, grouping="groups")
    assert len(data.folds) == folds
    for fold in data.folds:
        assert not set(group[data.inside(fold)]) & set(group[data.outside(fold)])


def test_time_is_cut_into_stretches():
    days = np.random.default_rng(0).permutation(np.arange(1000) // 10)
    data = of(np.arange(1000) % 2, groups=days, grouping="time")
    spans = sorted((days[rows].min(), days[rows].max()) for rows in map(data.outside, range(5)))
    assert spans == [(0, 19), (20, 39), (40, 59), (60, 79), (80, 99)]


def test_a_large_table_holds_out_one_tenth_and_learns_from_its_latest_rows():
    data = of(np.arange(120_000) % 2, groups=np.arange(120_000), grouping="time")
    assert list(data.held_out) == list(range(96_000, 108_000))
    assert data.describe() == "12,000 held-out rows of 120,000"


@pytest.mark.parametrize("classes", [2, 4])
def test_the_loss_is_the_weighted_log_loss(classes):
    random = np.random.default_rng(0)
    data = of(np.arange(40) % classes, weights=random.random(40))
    scores, rows = (
        random.normal(size=(40, data.objective.outputs)),
        data.rows.take(data.held_out),
    )
    expected = log_loss(rows.labels, data.objective.predictions(scores), sample_weight=rows.weights)
    assert data.loss(scores) == pytest.approx(expected)
