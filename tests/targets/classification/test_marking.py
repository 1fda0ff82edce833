import numpy as np
import pytest
from sklearn import metrics as sk

from tidegate.targets.classification import thresholds
from tidegate.targets.classification.marking import ClassTally


def test_ties_are_ranked_as_scikit_learn_ranks_them():
    random = np.random.default_rng(0)
    counts, actual = random.integers(1, 4, (400, 8)), random.integers(8, size=400)
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    tally = ClassTally(8, None)
    tally.add(probabilities, actual)
    values = tally.measure().values
    assert values["top5"] == pytest.approx(sk.top_k_accuracy_score(actual, probabilities, k=5))
    assert values["auc"] == pytest.approx(
        sk.roc_auc_score(actual, probabilities, multi_class="ovr")
    )


def test_what_the_examples_do_not_define_is_left_out():
    tally = ClassTally(2, positive=1, cut=thresholds.best_cut)
    tally.add(np.array([[0.9, 0.1], [0.4, 0.6]]), np.array([0, 0]))
    measured = tally.measure()
    assert set(measured.values) == {"accuracy", "mean_class_accuracy", "log_loss", "brier"}
    assert measured.values["accuracy"] == 0.5 and measured.threshold is None
