"""Which labels are probably wrong, judged by models that had not learnt from their images."""

from collections.abc import Callable, Mapping
from typing import Final, NamedTuple

import numpy as np
from scipy import special

from tidegate.modules.images.auto.ridge import Floats, Indices
from tidegate.modules.task import Task
from tidegate.targets.objectives import Labels
from tidegate.wording import figure

# How likely a label must be to be wrong, for its image to be listed.
SURE = 0.7
_SHARPNESSES, _SHARES = np.geomspace(1, 4, 15), np.geomspace(1e-6, 0.4, 50)[:, np.newaxis]
# In log likelihood: a gap that comes by chance about one time in six.
_TELLING = 1.0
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

    def best_fit(sharpness: float) -> tuple[float, Floats]:
        true = special.softmax(sharpness * logits.astype(np.float64), axis=1)[rows, labels]
        slipped = _SHARES * (1 - true) / (logits.shape[1] - 1)
        either = (1 - _SHARES) * true + slipped
        likelihoods = np.log(either).sum(axis=1)
        return likelihoods.max(), (slipped / either)[likelihoods.argmax()]

    # Where every image is easy, a timid model explains the slips as well as a sure one does. So
    # the surest is taken that the labels do not speak against.
    fits = list(map(best_fit, _SHARPNESSES))
    least = max(likelihood for likelihood, _ in fits) - _TELLING
    return next(chances for likelihood, chances in reversed(fits) if likelihood >= least)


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
