import numpy as np
import pytest
from sklearn import metrics as sk

from tidegate.metrics import held_out


def test_ties_are_ranked_as_scikit_learn_ranks_them():
    random = np.random.default_rng(0)
    counts, actual = random.integers(1, 4, (400, 8)), random.integers(8, size=400)
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    tally = held_out.Tally(8, None)
    tally.add(probabilities, actual)
    values = tally.measure().values
    assert values["top5"] == pytest.approx(sk.top_k_accuracy_score(actual, probabilities, k=5))
    assert values["auc"] == pytest.approx(
        sk.roc_auc_score(actual, probabilities, multi_class="ovr")
    )


def test_what_the_examples_do_not_define_is_left_out():
    tally = held_out.Tally(2, positive=1, cut=held_out.best_cut)
    tally.add(np.array([[0.9, 0.1], [0.4, 0.6]]), np.array([0, 0]))
    measured = tally.measure()
    assert set(measured.values) == {"accuracy", "mean_class_accuracy", "log_loss", "brier"}
    assert measured.values["accuracy"] == 0.5 and measured.threshold is None


def test_a_quantity_is_measured_in_its_own_units():
    tally = held_out.QuantityTally(mean=1000, deviation=10)
    tally.add(np.array([[0.0], [1.0]]), np.array([0.3, 1.0]))
    tally.add(np.array([[-1.0]]), np.array([-1.4]))
    values = tally.measure().values
    assert (values["mae"], values["rmse"]) == pytest.approx((7 / 3, (25 / 3) ** 0.5))


def examples(seed, count=4000):
    random = np.random.default_rng(seed)
    chances = random.beta(0.5, 2, count).astype(np.float32)
    return chances, random.random(count) < chances


@pytest.mark.parametrize(("metric", "least"), [("precision", 0.6), ("recall", 0.8)])
def test_a_goal_mostly_holds_on_fresh_examples_and_with_little_to_spare(metric, least):
    chances, _ = examples(1000, 200_000)
    cuts = [held_out.cut_reaching(metric, least, *examples(seed)) for seed in range(100)]
    selected = [chances[chances >= cut] for cut in cuts]
    reached = np.array(
        [each.mean() if metric == "precision" else each.sum() / chances.sum() for each in selected]
    )
    assert (reached >= least).mean() > 0.75 and reached.mean() < least + 0.03


def test_a_threshold_parts_neighbouring_scores():
    low = np.float32(0.3)
    scores, is_positive = np.array([low, np.nextafter(low, np.float32(1))]), np.array([False, True])
    for cut in (
        held_out.best_cut(scores, is_positive),
        held_out.cut_reaching("recall", 1, scores, is_positive),
    ):
        assert scores[0] < np.float32(cut) <= scores[1]
