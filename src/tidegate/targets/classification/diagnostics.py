"""What the report draws of a classifier: each class's scores, the confusion matrix, and curves."""

import numpy as np

from tidegate.records.evaluation import ClassScore, Confusion, Curves, OperatingPoint
from tidegate.targets.answers import Floats, Mask
from tidegate.targets.classification import thresholds
from tidegate.targets.classification.answers import ClassAnswers, Classes

_MAX_WHOLE_MATRIX, _EXCERPT, _COMMONEST = 20, 12, 10
# Denser at the start, where a good model's curve does all of its climbing.
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 81) ** 2
_TENTHS = np.linspace(0, 1, 11)[1:-1]


def by_class(
    candidate: ClassAnswers, served: ClassAnswers | None, classes: Classes
) -> tuple[ClassScore, ...]:
    sizes, called = classes.count(candidate.actual), classes.count(candidate.predicted)
    hits = classes.count(candidate.actual[candidate.correct])
    old_sizes = classes.count(served.actual) if served else 0 * sizes
    old_hits = classes.count(served.actual[served.correct]) if served else old_sizes
    return tuple(
        ClassScore(
            name=name,
            size=int(sizes[i]),
            precision=hits[i] / called[i] if called[i] else None,
            recall=hits[i] / sizes[i],
            f1=2 * hits[i] / (sizes[i] + called[i]),
            served_recall=old_hits[i] / old_sizes[i] if old_sizes[i] else None,
        )
        for i, name in enumerate(classes.names)
        if sizes[i]
    )


def confusion(answers: ClassAnswers, classes: Classes) -> Confusion:
    names, width = classes.names, len(classes.names)
    codes, counts = np.unique(
        answers.actual.astype(np.int64) * width + answers.predicted, return_counts=True
    )
    cells = {divmod(c, width): n for c, n in zip(codes.tolist(), counts.tolist(), strict=True)}
    wrong = sorted((pair for pair in cells if pair[0] != pair[1]), key=lambda pair: -cells[pair])

    shown = sorted({number for pair in cells for number in pair})
    if not (complete := len(shown) <= _MAX_WHOLE_MATRIX):
        shown = list(dict.fromkeys(number for pair in wrong for number in pair))[:_EXCERPT]
    return Confusion(
        classes=tuple(names[number] for number in shown),
        counts=tuple(tuple(cells.get((row, column), 0) for column in shown) for row in shown),
        totals=tuple(classes.count(answers.actual)[shown].tolist()),
        complete=complete,
        commonest=tuple((names[a], names[p], cells[a, p]) for a, p in wrong[:_COMMONEST]),
    )


def curves_class(classes: Classes) -> str | None:
    return classes.names[classes.ranked[0]] if len(classes.ranked) == 1 else None


def curves(answers: ClassAnswers, classes: Classes) -> Curves:
    if curves_class(classes) is None:
        calibration = _calibration(answers.confidence, answers.correct)
    else:
        calibration = _calibration(answers.ranked[:, 0], answers.actual == classes.ranked[0])
    each = [_true_positive_rates(*ranking) for ranking in answers.rankings(classes)]
    if not each:
        return Curves(calibration=calibration)
    points = np.column_stack([_FALSE_POSITIVE_RATES, np.mean(each, axis=0)]).round(5)
    ranking = answers.positive_ranking(classes)
    return Curves(
        roc=((0, 0), *map(tuple, points.tolist())),
        calibration=calibration,
        precision_recall=thresholds.precision_recall_curve(*ranking) if ranking else (),
    )


def operating_points(answers: ClassAnswers, classes: Classes) -> tuple[OperatingPoint, ...]:
    if not (ranking := answers.positive_ranking(classes)):
        return ()
    return thresholds.operating_points(*ranking, answers.predicted == classes.positive)


def _true_positive_rates(scores: Floats, is_class: Mask) -> Floats:
    # TFX has loaded scikit-learn by now, but `predict` would wait for it.
    from sklearn.metrics import roc_curve

    false, true, _ = roc_curve(is_class, scores)
    return np.interp(_FALSE_POSITIVE_RATES, false, true)


def _calibration(probabilities: Floats, came_true: Mask) -> tuple[tuple[float, float, int], ...]:
    from sklearn.calibration import calibration_curve

    seen, said = calibration_curve(came_true, probabilities.clip(0, 1), n_bins=len(_TENTHS) + 1)
    _, sizes = np.unique(_TENTHS.searchsorted(probabilities), return_counts=True)
    return tuple(zip(said.tolist(), seen.tolist(), sizes.tolist(), strict=True))
