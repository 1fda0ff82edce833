"""Which labels are probably wrong, judged by models that had not learnt from their images."""

from collections.abc import Callable, Mapping
from typing import Final, NamedTuple

import numpy as np
from scipy import optimize, special

from tidegate.metrics.figures import figure
from tidegate.modules.images.auto.ridge import Floats, Indices
from tidegate.modules.tables.blend.objective import Labels
from tidegate.modules.task import Task

# How likely a label must be to be wrong, for its image to be listed.
SURE = 0.7
_MOST_NOISE = 0.4
# A model cannot be expected to know a class from fewer.
_LEAST_IN_A_CLASS = 5
# In robust standard deviations.
_WILD = 5


class Doubt(NamedTuple):
    row: int
    given: str
    predicted: str


def doubts(task: Task, predictions: Floats, labels: Labels) -> list[Doubt]:
    """The least believable first. `predictions` are held out, and as the head gives them."""
    return _BY_TARGET[task.dataset.task](task, predictions, labels)


def chances_of_a_slip(probabilities: Floats, labels: Indices) -> Floats:
    """For each label, how likely it is to be a slip, rather than a hard image.

    The labels are taken to be the truth, but for a share that went to another class at random.
    That share is fitted, and so is how much surer the model is of the truth than of such labels.
    """
    logits, rows = np.log(np.maximum(probabilities, 1e-12)), np.arange(len(labels))

    def ways(guess: Floats) -> tuple[Floats, Floats]:
        sharpness, share = guess[0], np.exp(guess[1])
        true = special.softmax(sharpness * logits.astype(np.float64), axis=1)[rows, labels]
        return (1 - share) * true, share * (1 - true) / (logits.shape[1] - 1)

    bounds = [(1, 4), (np.log(1e-6), np.log(_MOST_NOISE))]
    best = optimize.minimize(lambda x: -np.log(np.add(*ways(x))).sum(), [1.2, -3], bounds=bounds)
    kept, slipped = ways(best.x)
    return slipped / (kept + slipped)


def _of_classes(task: Task, probabilities: Floats, labels: Labels) -> list[Doubt]:
    chances, names = chances_of_a_slip(probabilities, labels), task.classes
    chances[np.bincount(labels)[labels] < _LEAST_IN_A_CLASS] = 0
    others = np.where(labels[:, np.newaxis] == np.arange(len(names)), -1, probabilities)
    return [
        Doubt(row, names[labels[row]], names[others[row].argmax()])
        for row in _highest(chances, SURE)
    ]


def _of_quantities(task: Task, predictions: Floats, labels: Labels) -> list[Doubt]:
    spread, misses = task.dataset.spread, abs(predictions[:, 0] - labels)
    assert spread

    def spelt(standardised: float) -> str:
        return figure(spread.mean + spread.deviation * float(standardised))

    usual = np.median(misses) / special.ndtri(0.75)
    rows = _highest(misses, _WILD * usual)
    return [Doubt(row, spelt(labels[row]), spelt(predictions[row, 0])) for row in rows]


def _highest(values: Floats, above: float) -> list[int]:
    return [int(row) for row in np.argsort(-values, kind="stable") if values[row] > above]


_BY_TARGET: Final[Mapping[str, Callable[[Task, Floats, Labels], list[Doubt]]]] = {
    "classification": _of_classes,
    "regression": _of_quantities,
}
