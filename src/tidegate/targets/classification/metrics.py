"""The formulas of a classifier's metrics: values, blind guesses, and when each is undefined."""

import dataclasses
import math
from typing import Final

import numpy as np

from tidegate.targets.answers import Estimate, Floats, Formula, Guess
from tidegate.targets.classification.answers import MAX_RANKED_PROBABILITIES, ClassAnswers, Classes

_BY_SHARES = "always giving each class its share of the examples"


def accuracy(answers: ClassAnswers, classes: Classes) -> Estimate:
    return Estimate.mean(answers.correct)


def top5(answers: ClassAnswers, classes: Classes) -> Estimate | None:
    return Estimate.mean(answers.in_top5) if classes.top5 else None


def mean_class_accuracy(answers: ClassAnswers, classes: Classes) -> Estimate:
    present = classes.count(answers.actual) > 0
    return _class_ratio(answers, classes, present / present.sum(), of_actual=1)


def precision(answers: ClassAnswers, classes: Classes) -> Estimate | None:
    return _about_positive(answers, classes, of_actual=0)


def recall(answers: ClassAnswers, classes: Classes) -> Estimate | None:
    return _about_positive(answers, classes, of_actual=1)


def f1(answers: ClassAnswers, classes: Classes) -> Estimate | None:
    return _about_positive(answers, classes, of_actual=1 / 2)


def selected(answers: ClassAnswers, classes: Classes) -> float | None:
    """The share that is predicted to be of the positive class."""
    if classes.positive is None:
        return None
    return float((answers.predicted == classes.positive).mean())


def _about_positive(answers: ClassAnswers, classes: Classes, of_actual: float) -> Estimate | None:
    """Of the positive class, or else the mean over the classes that turn up."""
    if classes.positive is None:
        counted = classes.count(answers.actual) + classes.count(answers.predicted) > 0
    else:
        counted = classes.count(answers.actual[answers.actual == classes.positive]) > 0
    if not counted.any():
        return None
    return _class_ratio(answers, classes, counted / counted.sum(), of_actual)


def _class_ratio(
    answers: ClassAnswers, classes: Classes, weights: Floats, of_actual: float
) -> Estimate:
    """The weighted mean over classes of hits / (a blend of actual and predicted counts)."""
    actual, predicted, correct = answers.actual, answers.predicted, answers.correct
    base = of_actual * classes.count(actual) + (1 - of_actual) * classes.count(predicted)
    # A class that is never predicted has precision 0, as in scikit-learn.
    divisor = base + (base == 0)
    ratio, scale = classes.count(actual[correct]) / divisor, weights / divisor
    influence = scale[actual] * (correct - of_actual * ratio[actual])
    influence -= (1 - of_actual) * (scale * ratio)[predicted]
    support = max(1, int(base[weights > 0].sum()))
    # Each further class's ratio costs a degree of freedom, which tells where classes are tiny.
    influence *= math.sqrt(support / max(1, support - (weights * base > 0).sum() + 1))
    return Estimate(min(1.0, float(weights @ ratio)), influence, support)


def average_precision(answers: ClassAnswers, classes: Classes) -> Estimate | None:
    """The mean precision at the score of each example of a class, and then over classes."""
    areas, influence, support = [], answers.correct * 0.0, 0
    for scores, is_class in answers.rankings(classes):
        order = scores.argsort()
        scores, is_class = scores[order], is_class[order]
        own = scores[is_class]
        called = len(scores) - scores.searchsorted(own)
        precisions = (len(own) - own.searchsorted(own)) / called
        areas.append(area := float(precisions.mean()))
        # An example is among those called at each of the class's scores up to its own.
        last = own.searchsorted(scores, "right") - 1
        pull = is_class * (1 / called).cumsum()[last] - (precisions / called).cumsum()[last]
        pull[last < 0] = 0
        pull[is_class] += precisions - area
        influence[order] += pull / len(own)
        support += len(own)
    if not areas:
        return None
    return Estimate(min(1.0, sum(areas) / len(areas)), influence / len(areas), support)


def log_loss(answers: ClassAnswers, classes: Classes) -> Estimate:
    return Estimate.mean(answers.cross_entropy, is_share=False)


def brier(answers: ClassAnswers, classes: Classes) -> Estimate:
    """Of two classes only one counts, as in scikit-learn."""
    return Estimate.mean(answers.squared_error / (2 if classes.binary else 1), is_share=False)


def cost(answers: ClassAnswers, classes: Classes) -> Estimate | None:
    """The mean for a row. A right decision costs nothing."""
    if answers.stakes is None:
        return None
    is_wrong = (answers.predicted == classes.positive) != (answers.actual == classes.positive)
    estimate = Estimate.mean(answers.stakes * is_wrong, is_share=False)
    return dataclasses.replace(estimate, unit=float(answers.stakes.mean()))


def guess_cost(answers: ClassAnswers, classes: Classes) -> Guess:
    assert answers.stakes is not None
    is_positive = answers.actual == classes.positive
    always, never = np.bincount(is_positive, answers.stakes, 2) / len(answers)
    how = "always" if always < never else "never"
    return float(min(always, never)), f'{how} deciding "{classes.positive_name}"'


def guess_majority(answers: ClassAnswers, classes: Classes) -> Guess:
    counts = classes.count(answers.actual)
    majority = classes.names[counts.argmax()]
    return float(counts.max() / len(answers)), f'always guessing the majority class, "{majority}"'


def guess_top5(answers: ClassAnswers, classes: Classes) -> Guess:
    commonest = sorted(classes.count(answers.actual).tolist())[-5:]
    return sum(commonest) / len(answers), "always guessing the five commonest classes"


def guess_one_class(answers: ClassAnswers, classes: Classes) -> Guess:
    return 1 / _present(answers, classes), guess_majority(answers, classes)[1]


def guess_precision(answers: ClassAnswers, classes: Classes) -> Guess:
    share, averaged_over, how = _constant_guess(answers, classes)
    return share / averaged_over, how


def guess_f1(answers: ClassAnswers, classes: Classes) -> Guess:
    share, averaged_over, how = _constant_guess(answers, classes)
    return 2 * share / (1 + share) / averaged_over, how


def guess_recall(answers: ClassAnswers, classes: Classes) -> Guess:
    # Always saying yes has a recall of 1, which no model could beat.
    if (rate := selected(answers, classes)) is None:
        return guess_one_class(answers, classes)
    return rate, f'guessing "{classes.positive_name}" at random as often as the model does'


def guess_average_precision(answers: ClassAnswers, classes: Classes) -> Guess:
    shares = [float(is_class.mean()) for _, is_class in answers.rankings(classes)]
    return sum(shares) / len(shares), "guessing"


def guess_log_loss(answers: ClassAnswers, classes: Classes) -> Guess:
    shares = (classes.count(answers.actual) / len(answers)).tolist()
    return sum(share * math.log(1 / share) for share in shares if share), _BY_SHARES


def guess_brier(answers: ClassAnswers, classes: Classes) -> Guess:
    shares = classes.count(answers.actual) / len(answers)
    return float(1 - shares @ shares) / (2 if classes.binary else 1), _BY_SHARES


def _constant_guess(answers: ClassAnswers, classes: Classes) -> tuple[float, int, str]:
    """The share of the class to guess, how many classes the metric averages over, and the words."""
    if classes.positive is None:
        share, how = guess_majority(answers, classes)
        return share, _present(answers, classes), how
    # Never saying yes scores 0, which any model at all would beat.
    share = float((answers.actual == classes.positive).mean())
    return share, 1, f'always guessing "{classes.positive_name}"'


def _present(answers: ClassAnswers, classes: Classes) -> int:
    return int((classes.count(answers.actual) > 0).sum())


FORMULAS: Final = {
    "accuracy": Formula(accuracy, guess_majority),
    "top5": Formula(top5, guess_top5),
    "mean_class_accuracy": Formula(mean_class_accuracy, guess_one_class),
    "auc": Formula(lambda answers, labels: labels.ranking(answers), lambda *_: (0.5, "guessing")),
    "precision": Formula(precision, guess_precision),
    "recall": Formula(recall, guess_recall),
    "f1": Formula(f1, guess_f1),
    "average_precision": Formula(average_precision, guess_average_precision),
    "log_loss": Formula(log_loss, guess_log_loss),
    "brier": Formula(brier, guess_brier),
    "cost": Formula(cost, guess_cost),
}


def why_undefined(figure: str, classes: Classes) -> str | None:
    positive = classes.positive_name
    match figure:
        case "top5" if not classes.top5:
            return "the model has no more than five classes"
        case "auc" | "average_precision" if len(classes.counts) < 2:
            return "the eval data has only one class"
        case "auc" | "average_precision" if not classes.ranked:
            return f"eval examples times classes is over {MAX_RANKED_PROBABILITIES:,}"
        case "precision" | "recall" | "f1" if positive not in (None, *classes.counts):
            return f'the eval data has no example of the positive class, "{positive}"'
        case "cost" if not classes.has_costs:
            return "the model was given no `costs`"
        case "selected" if positive is None:
            return "data.positive names no class"
    return None
