import numpy as np
import pytest
from sklearn.metrics import log_loss

from tests.modules.tables.blend.lessons import lesson


def of(labels, **fields):
    return lesson(labels, [np.zeros(len(labels))], **fields)


def test_every_row_is_held_out_once_and_a_rare_class_is_spread_evenly():
    taught = of(np.arange(1000) < 10)
    assert sorted(taught.held_out) == list(range(1000))
    assert [taught.rows.labels[taught.outside(fold)].sum() for fold in taught.folds] == [2] * 5


@pytest.mark.parametrize(("groups", "folds"), [(60, 5), (3, 3)])
def test_no_group_is_on_both_sides_of_a_fold(groups, folds):
    random = np.random.default_rng(0)
    group = random.integers(0, groups, 500)
    taught = of(random.integers(0, 2, 500), groups=group / 7, grouping="groups")
    assert len(taught.folds) == folds
    for fold in taught.folds:
        assert not set(group[taught.inside(fold)]) & set(group[taught.outside(fold)])


def test_time_is_cut_into_stretches():
    days = np.random.default_rng(0).permutation(np.arange(1000) // 10)
    taught = of(np.arange(1000) % 2, groups=days, grouping="time")
    spans = sorted((days[rows].min(), days[rows].max()) for rows in map(taught.outside, range(5)))
    assert spans == [(0, 19), (20, 39), (40, 59), (60, 79), (80, 99)]


def test_a_large_table_holds_out_one_tenth_and_learns_from_its_latest_rows():
    taught = of(np.arange(120_000) % 2, groups=np.arange(120_000), grouping="time")
    assert list(taught.held_out) == list(range(96_000, 108_000))
    assert taught.in_words() == "12,000 held-out rows of 120,000"


@pytest.mark.parametrize("classes", [2, 4])
def test_the_loss_is_the_weighted_log_loss(classes):
    random = np.random.default_rng(0)
    taught = of(np.arange(40) % classes, weights=random.random(40))
    scores, rows = (
        random.normal(size=(40, taught.objective.outputs)),
        taught.rows.take(taught.held_out),
    )
    expected = log_loss(
        rows.labels, taught.objective.probabilities(scores), sample_weight=rows.weights
    )
    assert taught.loss(scores) == pytest.approx(expected)
