import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from tests.evaluation.gate.simulated import answers, classes_of
from tidegate.records.manifest import Manifest
from tidegate.targets import target_of
from tidegate.targets.classification import evaluation
from tidegate.targets.classification.evaluation import ClassTally
from tidegate.targets.classification.rule import Rule


def test_ties_are_ranked_as_scikit_learn_ranks_them():
    random = np.random.default_rng(0)
    counts, actual = random.integers(1, 4, (400, 8)), random.integers(8, size=400)
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    tally = ClassTally(8, Rule())
    tally.add(probabilities, actual)
    values = tally.measure().values
    assert values["top5"] == pytest.approx(sk.top_k_accuracy_score(actual, probabilities, k=5))
    assert values["auc"] == pytest.approx(
        sk.roc_auc_score(actual, probabilities, multi_class="ovr")
    )


def test_what_the_examples_do_not_define_is_left_out():
    tally = ClassTally(2, Rule(positive=1, threshold="auto"))
    tally.add(np.array([[0.9, 0.1], [0.4, 0.6]]), np.array([0, 0]))
    measured = tally.measure()
    assert set(measured.values) == {"accuracy", "mean_class_accuracy", "log_loss", "brier"}
    assert measured.values["accuracy"] == 0.5


def test_the_curves_equal_scikit_learn():
    actual = np.random.default_rng(3).integers(2, size=2000)
    yes = np.random.default_rng(4).beta(1 + actual, 2 - actual).astype(np.float32)
    classes = classes_of(actual, "ab", "b")
    curves = evaluation.curves(answers(classes, actual, np.stack([1 - yes, yes], 1)), classes)

    assert sk.auc(*zip(*curves.roc, strict=True)) == pytest.approx(
        sk.roc_auc_score(actual, yes), abs=1e-3
    )
    tenths = pd.DataFrame({"said": yes, "seen": actual}).groupby(yes // 0.1)
    expected = tenths.mean().assign(size=tenths.size())
    assert np.array(curves.calibration) == pytest.approx(expected.to_numpy())


def test_a_large_confusion_matrix_shows_the_classes_most_often_confused():
    names = [f"class {number}" for number in range(100)]
    actual = np.repeat(np.arange(100), 5)
    predicted = actual.copy()
    predicted[np.flatnonzero(actual == 70)[:3]], predicted[0] = 30, 1
    classes = classes_of(actual, names)
    given = answers(classes, actual, np.eye(100, dtype=np.float32)[predicted])

    confusion = evaluation.confusion(given, classes)
    assert confusion.classes == ("class 70", "class 30", "class 0", "class 1")
    assert confusion.counts[0] == (2, 3, 0, 0) and not confusion.complete
    assert confusion.commonest == (("class 70", "class 30", 3), ("class 0", "class 1", 1))


@pytest.mark.parametrize(
    ("label", "probabilities", "fault"),
    [
        ("c", [0.25, 0.75], "not about its classes"),
        ("b", [0.25, 0.25], "do not add up to 1"),
    ],
)
def test_the_smoke_test_names_what_is_wrong_with_an_answer(label, probabilities, fault):
    manifest = Manifest(kind="table", classes=("a", "b"), tensors={})
    given = {"label": label, "probabilities": probabilities}
    assert fault in target_of(manifest).smoke_test_fault(given, given, manifest)
