import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from tests.evaluation.gate.simulated import answers, classes_of, probabilities
from tidegate.targets.classification.evaluation import ClassLabels


def sample(shares, size=1500, positive=None, skill=1.5):
    actual = np.random.default_rng(1).choice(len(shares), size, p=shares)
    classes = classes_of(actual, "abcdefgh"[: len(shares)], positive)
    table = probabilities(actual, len(shares), skill)
    return actual, table, classes, answers(classes, actual, table)


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_equal_scikit_learn(positive):
    actual, table, classes, given = sample([0.8, 0.2], positive="ab"[positive])
    predicted = table.argmax(axis=1)
    assert classes.measure(given) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(actual, predicted),
            "auc": sk.roc_auc_score(actual == positive, table[:, positive]),
            "precision": sk.precision_score(actual, predicted, pos_label=positive),
            "recall": sk.recall_score(actual, predicted, pos_label=positive),
            "f1": sk.f1_score(actual, predicted, pos_label=positive),
            "mean_class_accuracy": sk.balanced_accuracy_score(actual, predicted),
            "average_precision": sk.average_precision_score(actual == positive, table[:, positive]),
            "log_loss": sk.log_loss(actual, table),
            "brier": sk.brier_score_loss(actual, table[:, 1]),
        },
        abs=1e-7,
    )


@pytest.mark.filterwarnings("ignore:The y_prob values do not sum")
@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_many_classes_equal_scikit_learn():
    # The last class is predicted at times, but never occurs.
    actual, table, classes, given = sample([0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.05, 0])
    predicted = table.argmax(axis=1)
    macro = sk.precision_recall_fscore_support(actual, predicted, average="macro", zero_division=0)
    assert classes.measure(given) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(actual, predicted),
            "top5": sk.top_k_accuracy_score(actual, table, k=5, labels=range(8)),
            "auc": np.mean([sk.roc_auc_score(actual == k, table[:, k]) for k in range(7)]),
            **dict(zip(("precision", "recall", "f1"), macro[:3], strict=True)),
            "mean_class_accuracy": sk.balanced_accuracy_score(actual, predicted),
            "average_precision": np.mean(
                [sk.average_precision_score(actual == k, table[:, k]) for k in range(7)]
            ),
            "log_loss": sk.log_loss(actual, table, labels=range(8)),
            "brier": sk.brier_score_loss(actual, table, labels=range(8)),
        },
        abs=1e-7,
    )


def test_undefined_metrics_are_left_out():
    _, _, classes, given = sample([1, 0], positive="b")
    assert set(classes.measure(given)) == {
        "accuracy",
        "mean_class_accuracy",
        "log_loss",
        "brier",
    }


def test_a_class_that_the_model_lacks_is_not_in_its_top_five():
    classes = ClassLabels.of({"a": 1, "new": 1}, None, "abcdef")
    given = answers(classes, [0, 6], np.eye(6, dtype=np.float32)[[0, 0]])
    assert classes.measure(given)["top5"] == 0.5


def test_probabilities_are_not_kept_for_imagenet():
    names = [str(number) for number in range(1000)]
    assert ClassLabels.of(dict.fromkeys(names, 50), None, names).ranked == ()


@pytest.mark.parametrize(("size", "skill"), [(1500, 1.5), (12, 1), (40, 50), (40, -50)])
def test_the_interval_of_accuracy_is_wilsons(size, skill):
    _, _, classes, given = sample([0.5, 0.5], size, skill=skill)
    wilson = stats.binomtest(given.correct.sum(), size).proportion_ci(method="wilson")
    assert classes.estimate("accuracy", given).interval() == pytest.approx(tuple(wilson))


@pytest.mark.parametrize(("shares", "positive"), [([0.8, 0.2], "b"), ([1 / 7] * 7, None)])
def test_intervals_agree_with_a_paired_bootstrap(shares, positive):
    actual, table, classes, new = sample(shares, positive=positive)
    old = answers(
        classes, actual, (table + probabilities(actual, len(shares), 0, seed=5) / 2) / 1.5
    )
    draws = np.random.default_rng(2).integers(len(actual), size=(400, len(actual)))
    resampled = [[classes.measure(m.take(rows)) for m in (new, old)] for rows in draws]

    for name in classes.measure(new):
        values = np.array([[each[name] for each in pair] for pair in resampled])
        first, second = (classes.estimate(name, model) for model in (new, old))
        spreads = values[:, 0].std(), (values[:, 0] - values[:, 1]).std()
        widths = np.ptp(first.interval()), np.ptp(first.minus(second).interval)
        assert widths == pytest.approx(2 * 1.96 * np.array(spreads), rel=0.12), name


def test_an_interval_holds_its_level_with_two_examples_a_class():
    actual, random = np.repeat(np.arange(60), 2), np.random.default_rng(6)
    classes, one_hot = classes_of(actual, list(map(str, range(60)))), np.eye(60, dtype=np.float32)
    covered = []
    for _ in range(300):
        predicted = np.where(random.random(len(actual)) < 0.7, actual, (actual + 1) % 60)
        given = answers(classes, actual, one_hot[predicted])
        low, high = classes.estimate("mean_class_accuracy", given).interval()
        covered.append(low <= 0.7 <= high)
    assert 0.91 < np.mean(covered) < 0.99
