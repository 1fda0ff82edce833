"""Validation metrics against scikit-learn, on what the export itself predicts."""

import dataclasses

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.modules.toy import rows, toy, train
from tidegate.targets.classification.thresholds import best_f1_threshold


def reported(trained):
    step, curves = trained.record.exported_step, trained.record.curves
    names = (name for name in curves if name.startswith("validation/"))
    return {name.removeprefix("validation/"): trained.curve(name)[step] for name in names}


def expected(actual, scores, **average):
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        actual, scores.predicted, zero_division=0, **average
    )
    return {
        "accuracy": sk.accuracy_score(actual, scores.predicted),
        "mean_class_accuracy": sk.balanced_accuracy_score(actual, scores.predicted),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "loss": sk.log_loss(actual, scores.probabilities),
        "log_loss": sk.log_loss(actual, scores.probabilities),
        "brier": sk.brier_score_loss(actual, scores.probabilities),
    }


def data(**options):
    # More than one batch, the last of them short.
    return {"train": rows(512, **options), "validation": rows(1500, seed=1, **options)}


def test_many_classes(tmp_path):
    trained = train(toy(data(classes=tuple("abcdefg"), noise=3), epochs=2), tmp_path)
    actual, scores = trained.score()
    wanted = expected(actual, scores, average="macro") | {
        "auc": sk.roc_auc_score(actual, scores.probabilities, multi_class="ovr"),
        "average_precision": sk.average_precision_score(actual, scores.probabilities),
        "top5": sk.top_k_accuracy_score(actual, scores.probabilities, k=5),
    }
    assert wanted["top5"] < 0.99
    assert reported(trained) == pytest.approx(wanted, abs=1e-6)


def test_a_rare_class_with_the_threshold_chosen_on_validation(tmp_path):
    trained = train(toy(data(lean=4, noise=1), positive="yes", threshold="auto"), tmp_path)
    actual, scores = trained.score()
    chance = scores.probabilities[:, 1]
    threshold = best_f1_threshold(chance, actual == 1)
    scores = dataclasses.replace(scores, predicted=(chance >= threshold).astype(int))
    wanted = expected(actual, scores, average="binary") | {
        "auc": sk.roc_auc_score(actual, chance),
        "average_precision": sk.average_precision_score(actual, chance),
    }
    assert reported(trained) == pytest.approx(wanted, abs=1e-6)

    precision, recall, _ = sk.precision_recall_curve(actual, chance)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert wanted["f1"] == pytest.approx(best)
    assert best > sk.f1_score(actual, chance > 0.5)
