"""The formulas of the metrics for classes: values, blind guesses, and when each is undefined."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tidegate.metrics.estimates import Estimate

if TYPE_CHECKING:
    from tidegate.targets.classification import Answers, Classes, Floats

Guess = tuple[float, str]

# An exact AUC needs every example's probability of every class: 40 MB a model at this limit.
MAX_RANKED_PROBABILITIES = 10_000_000
_BY_SHARES = "always giving each class its share of the examples"


def accuracy(answers: Answers, classes: Classes) -> Estimate:
    return Estimate.mean(answers.correct)


def top5(answers: Answers, classes: Classes) -> Estimate | None:
    return Estimate.mean(answers.in_top5) if classes.top5 else None


def mean_class_accuracy(answers: Answers, classes: Classes) -> Estimate:
    present = classes.count(answers.actual) > 0
    return _class_ratio(answers, classes, present / present.sum(), of_actual=1)


def precision(answers: Answers, classes: Classes) -> Estimate | None:
    return _about_positive(answers, classes, of_actual=0)


def recall(answers: Answers, classes: Classes) -> Estimate | None:
    return _about_positive(answers, classes, of_actual=1)


def f1(answers: Answers, classes: Classes) -> Estimate | None:
    return _about_positive(answers, classes, of_actual=1 / 2)


def selected(answers: Answers, classes: Classes) -> float | None:
    """The share that is predicted to be of the positive class."""
    if classes.positive is None:
        return None
    return float((answers.predicted == classes.positive).mean())


def _about_positive(answers: Answers, classes: Classes, of_actual: float) -> Estimate | None:
    """Of the positive class, or else the mean over the classes that turn up."""
    if classes.positive is None:
        counted = classes.count(answers.actual) + classes.count(answers.predicted) > 0
    else:
        counted = classes.count(answers.actual[answers.actual == classes.positive]) > 0
    if not counted.any():
        return None
    return _class_ratio(answers, classes, counted / counted.sum(), of_actual)


def _class_ratio(answers: Answers, classes: Classes, weights: Floats, of_actual: float) -> Estimate:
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


def auc(answers: Answers, classes: Classes) -> Estimate | None:
    """Of the positive class, or else the mean of each class against the rest."""
    areas, influence, support = [], answers.correct * 0.0, 0
    for scores, is_class in answers.rankings(classes):
        order = scores.argsort()
        inside, outside = order[is_class[order]], order[~is_class[order]]
        wins = _share_below(scores[inside], scores[outside])
        losses = 1 - _share_below(scores[outside], scores[inside])
        areas.append(area := float(wins.mean()))
        influence[inside] += (wins - area) / len(inside)
        influence[outside] += (losses - area) / len(outside)
        support += min(len(inside), len(outside))
    return Estimate(sum(areas) / len(areas), influence / len(areas), support) if areas else None


def _share_below(values: Floats, others: Floats) -> Floats:
    """For each value, the share of `others` that is lower. A tie counts half. Both are sorted."""
    below = others.searchsorted(values, "left") + others.searchsorted(values, "right")
    return below / (2 * len(others))


def average_precision(answers: Answers, classes: Classes) -> Estimate | None:
    """The mean precision at the score of each example of a class. Over classes, as for AUC."""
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


def log_loss(answers: Answers, classes: Classes) -> Estimate:
    return Estimate.mean(answers.surprise, is_share=False)


def brier(answers: Answers, classes: Classes) -> Estimate:
    """Of two classes only one counts, as in scikit-learn."""
    return Estimate.mean(answers.squared_error / (2 if classes.binary else 1), is_share=False)


def guess_majority(answers: Answers, classes: Classes) -> Guess:
    counts = classes.count(answers.actual)
    majority = classes.names[counts.argmax()]
    return float(counts.max() / len(answers)), f'always guessing the majority class, "{majority}"'


def guess_top5(answers: Answers, classes: Classes) -> Guess:
    commonest = sorted(classes.count(answers.actual).tolist())[-5:]
    return sum(commonest) / len(answers), "always guessing the five commonest classes"


def guess_one_class(answers: Answers, classes: Classes) -> Guess:
    return 1 / _present(answers, classes), guess_majority(answers, classes)[1]


def guess_precision(answers: Answers, classes: Classes) -> Guess:
    share, averaged_over, how = _constant_guess(answers, classes)
    return share / averaged_over, how


def guess_f1(answers: Answers, classes: Classes) -> Guess:
    share, averaged_over, how = _constant_guess(answers, classes)
    return 2 * share / (1 + share) / averaged_over, how


def guess_recall(answers: Answers, classes: Classes) -> Guess:
    # Always saying yes has a recall of 1, which no model could beat.
    if (rate := selected(answers, classes)) is None:
        return guess_one_class(answers, classes)
    return rate, f'guessing "{classes.positive_name}" at random as often as the model does'


def guess_average_precision(answers: Answers, classes: Classes) -> Guess:
    shares = [float(is_class.mean()) for _, is_class in answers.rankings(classes)]
    return sum(shares) / len(shares), "guessing"


def guess_log_loss(answers: Answers, classes: Classes) -> Guess:
    shares = (classes.count(answers.actual) / len(answers)).tolist()
    return sum(share * math.log(1 / share) for share in shares if share), _BY_SHARES


def guess_brier(answers: Answers, classes: Classes) -> Guess:
    shares = classes.count(answers.actual) / len(answers)
    return float(1 - shares @ shares) / (2 if classes.binary else 1), _BY_SHARES


def _constant_guess(answers: Answers, classes: Classes) -> tuple[float, int, str]:
    """The share of the class to guess, how many classes the metric averages over, and the words."""
    if classes.positive is None:
        share, how = guess_majority(answers, classes)
        return share, _present(answers, classes), how
    # Never saying yes scores 0, which any model at all would beat.
    share = float((answers.actual == classes.positive).mean())
    return share, 1, f'always guessing "{classes.positive_name}"'


def _present(answers: Answers, classes: Classes) -> int:
    return int((classes.count(answers.actual) > 0).sum())


def too_few_for_top5(classes: Classes) -> str | None:
    return None if classes.top5 else "the model has no more than five classes"


def cannot_rank(classes: Classes) -> str | None:
    if len(classes.counts) < 2:
        return "the eval data has only one class"
    if not classes.ranked:
        return f"eval examples times classes is over {MAX_RANKED_PROBABILITIES:,}"
    return None


def nothing_to_select(classes: Classes) -> str | None:
    return "data.positive names no class" if classes.positive is None else None


def no_positive(classes: Classes) -> str | None:
    if classes.positive is None or classes.positive_name in classes.counts:
        return None
    return f'the eval data has no example of the positive class, "{classes.positive_name}"'
