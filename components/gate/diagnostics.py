"""What the report draws: scores by class, the confusion matrix, ROC and calibration."""

import numpy as np
import numpy.typing as npt

from tidegate.components.gate.answers import Answers, Classes, Floats, Ints
from tidegate.records.evaluation import ClassScore, Confusion, Curves

_MAX_WHOLE_MATRIX, _EXCERPT, _COMMONEST = 20, 12, 10
# Denser at the start, where a good model's curve does all of its climbing.
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 81) ** 2
_CALIBRATION_BINS = 10


def by_class(
    candidate: Answers, incumbent: Answers | None, classes: Classes
) -> tuple[ClassScore, ...]:
    def count(numbers: Ints) -> list[int]:
        return list(np.bincount(numbers, minlength=len(classes.names)).tolist())

    sizes, called = count(candidate.actual), count(candidate.predicted)
    hits = count(candidate.actual[candidate.correct])
    old_hits = count(incumbent.actual[incumbent.correct]) if incumbent else None
    return tuple(
        ClassScore(
            name=name,
            size=sizes[i],
            precision=hits[i] / called[i] if called[i] else None,
            recall=hits[i] / sizes[i],
            f1=2 * hits[i] / (sizes[i] + called[i]),
            incumbent_recall=old_hits[i] / sizes[i] if old_hits else None,
        )
        for i, name in enumerate(classes.names)
        if sizes[i]
    )


def confusion(answers: Answers, classes: Classes) -> Confusion:
    names, width = classes.names, len(classes.names)
    codes, counts = np.unique(
        answers.actual.astype(np.int64) * width + answers.predicted, return_counts=True
    )
    cells = {divmod(c, width): n for c, n in zip(codes.tolist(), counts.tolist(), strict=True)}
    wrong = sorted((pair for pair in cells if pair[0] != pair[1]), key=lambda pair: -cells[pair])

    shown = sorted({number for pair in cells for number in pair})
    if not (complete := len(shown) <= _MAX_WHOLE_MATRIX):
        shown = list(dict.fromkeys(number for pair in wrong for number in pair))[:_EXCERPT]
    totals = np.bincount(answers.actual, minlength=width)
    return Confusion(
        classes=tuple(names[number] for number in shown),
        counts=tuple(tuple(cells.get((row, column), 0) for column in shown) for row in shown),
        totals=tuple(totals[shown].tolist()),
        complete=complete,
        commonest=tuple((names[a], names[p], cells[a, p]) for a, p in wrong[:_COMMONEST]),
    )


def curves_class(classes: Classes) -> str | None:
    return classes.names[classes.ranked[0]] if len(classes.ranked) == 1 else None


def curves(answers: Answers, classes: Classes) -> Curves:
    if curves_class(classes) is None:
        calibration = _calibration(answers.confidence, answers.correct)
    else:
        calibration = _calibration(answers.ranked[:, 0], answers.actual == classes.ranked[0])
    each = [
        _true_positive_rates(answers.ranked[:, column], is_class)
        for column, number in enumerate(classes.ranked)
        if (is_class := answers.actual == number).any() and not is_class.all()
    ]
    if not each:
        return Curves(calibration=calibration)
    points = np.column_stack([_FALSE_POSITIVE_RATES, np.mean(each, axis=0)]).round(5)
    return Curves(roc=((0, 0), *map(tuple, points.tolist())), calibration=calibration)


def _true_positive_rates(
    scores: npt.NDArray[np.float32], is_class: npt.NDArray[np.bool_]
) -> Floats:
    order = np.argsort(-scores)
    # One point for each distinct score, so that ties make a diagonal and not a lucky step.
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    true = np.append(0, np.cumsum(is_class[order])[ends])
    false = np.append(0, ends + 1) - true
    return np.interp(_FALSE_POSITIVE_RATES, false / false[-1], true / true[-1])


def _calibration(
    probabilities: npt.NDArray[np.float32], came_true: npt.NDArray[np.bool_]
) -> tuple[tuple[float, float, int], ...]:
    bins = np.clip((probabilities * _CALIBRATION_BINS).astype(int), 0, _CALIBRATION_BINS - 1)
    sums = np.bincount(bins, probabilities), np.bincount(bins, came_true), np.bincount(bins)
    return tuple((said / n, seen / n, int(n)) for said, seen, n in zip(*sums, strict=True) if n)
