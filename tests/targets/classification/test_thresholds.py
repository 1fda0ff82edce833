import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as sklearn

from tidegate.targets.classification import thresholds


def model(shift=0.0, sharpness=1.0, decimals=None):
    random = np.random.default_rng(0)
    is_class = random.random(4000) < 0.2
    chances = expit(sharpness * (random.normal(size=4000) + 2 * is_class - 1) + shift)
    return np.float32(chances if decimals is None else chances.round(decimals)), is_class


CASES = {
    "plain": model(),
    "rare": model(shift=-9),
    "sure": model(sharpness=12),
    "tied": model(decimals=1),
    "constant": model(sharpness=0, shift=-1),
}


@pytest.mark.parametrize("case", CASES)
def test_each_row_is_what_its_threshold_gives_as_written(case):
    chances, is_class = CASES[case]
    points = thresholds.operating_points(chances, is_class, chances > 0.5)

    assert [point.threshold for point in points].count(None) == 1
    assert [p.selected for p in points] == sorted({p.selected for p in points})
    for point in points:
        chosen = chances > 0.5
        if point.threshold is not None:
            written = float(f"{point.threshold:g}")
            assert 0 < written < 1
            chosen = chances >= np.float32(written)
        *expected, _ = sklearn.precision_recall_fscore_support(
            is_class, chosen, average="binary", zero_division=0
        )
        assert [point.precision or 0, point.recall, point.f1] == pytest.approx(expected)
        assert point.selected == chosen.sum()


@pytest.mark.parametrize("case", ["plain", "rare"])
def test_the_rows_span_the_recalls_however_small_the_probabilities(case):
    chances, is_class = CASES[case]
    points = thresholds.operating_points(chances, is_class, chances > 0.5)
    recalls = [point.recall for point in points if point.threshold]
    assert recalls == pytest.approx([*np.arange(0.1, 0.95, 0.1), 0.95, 0.99], abs=0.015)


@pytest.mark.parametrize("case", CASES)
def test_the_curve_lies_on_scikit_learns(case):
    chances, is_class = CASES[case]
    precisions, recalls, _ = sklearn.precision_recall_curve(is_class, chances)
    known = set(zip(recalls.round(5), precisions.round(5), strict=True))
    curve = thresholds.precision_recall_curve(chances, is_class)
    assert set(curve) <= known and curve[-1][0] == 1


def calibrated_examples(seed, count=4000):
    random = np.random.default_rng(seed)
    chances = random.beta(0.5, 2, count).astype(np.float32)
    return chances, random.random(count) < chances


@pytest.mark.parametrize(("metric", "least"), [("precision", 0.6), ("recall", 0.8)])
def test_a_goal_mostly_holds_on_fresh_examples_and_with_little_to_spare(metric, least):
    chances, _ = calibrated_examples(1000, 200_000)
    cuts = [
        thresholds.threshold_for_goal(metric, least, *calibrated_examples(seed))
        for seed in range(100)
    ]
    selected = [chances[chances >= cut] for cut in cuts]
    reached = np.array(
        [each.mean() if metric == "precision" else each.sum() / chances.sum() for each in selected]
    )
    assert (reached >= least).mean() > 0.75 and reached.mean() < least + 0.03


def test_a_threshold_parts_neighbouring_scores():
    low = np.float32(0.3)
    scores, is_positive = np.array([low, np.nextafter(low, np.float32(1))]), np.array([False, True])
    for cut in (
        thresholds.best_f1_threshold(scores, is_positive),
        thresholds.threshold_for_goal("recall", 1, scores, is_positive),
    ):
        assert scores[0] < np.float32(cut) <= scores[1]
