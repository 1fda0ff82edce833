"""Measures a model in training, from batches of its answers, and chooses its threshold."""

import dataclasses
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from tidegate import metrics
from tidegate.targets import regression
from tidegate.targets.classification import Answers, Classes, Floats

# AUC ranks every example for every class, so it is left out where these would not fit in memory.
_MOST_RANKED = 25_000_000


@dataclasses.dataclass(frozen=True)
class Measured:
    values: dict[str, float]
    threshold: float | None = None


class Tally:
    """Keeps a few numbers of each example, however many classes there are."""

    def __init__(
        self, classes: int, positive: int | None, threshold: Literal["auto"] | float | None = None
    ) -> None:
        self._threshold = threshold
        ranked = (1 if positive is None else positive,) if classes == 2 else tuple(range(classes))
        names = tuple(map(str, range(classes)))
        self._classes = Classes(names, positive, ranked, top5=classes > 5, binary=classes == 2)
        self._parts: list[Answers] = []
        self._chances: list[Floats] = []
        self._runners_up: list[npt.NDArray[np.intp]] = []

    def add(self, probabilities: Floats, labels: npt.NDArray[np.integer[Any]], /) -> None:
        classes, positive = self._classes, self._classes.positive
        known = np.arange(classes.width, dtype=np.int32)
        likeliest = probabilities.argmax(axis=1)
        self._parts.append(
            Answers.of(classes, known, labels.astype(np.int32), likeliest, probabilities)
        )
        if positive is not None:
            self._chances.append(probabilities[:, positive].copy())
            self._runners_up.append(np.where(known == positive, -1, probabilities).argmax(axis=1))
        if len(classes.ranked) > 1 and sum(map(len, self._parts)) * classes.width > _MOST_RANKED:
            self._classes = dataclasses.replace(classes, ranked=())
            self._parts = [dataclasses.replace(p, ranked=p.ranked[:, []]) for p in self._parts]

    def measure(self) -> Measured:
        """A metric that these examples do not define is left out."""
        if not any(self._parts):
            return Measured({})
        answers, positive = Answers.join(self._parts), self._classes.positive
        threshold = self._threshold
        cut = None if threshold == "auto" else threshold
        if positive is not None:
            chances = np.concatenate(self._chances)
            if threshold == "auto":
                cut = best_cut(chances, answers.actual == positive)
            if cut is not None:
                others = np.concatenate(self._runners_up)
                predicted = np.where(chances >= np.float32(cut), positive, others)
                answers = dataclasses.replace(answers, predicted=predicted)
        return Measured(metrics.measure(answers, self._classes), cut)


class QuantityTally:
    """Takes standardised values, and measures in the label's own units."""

    def __init__(self, mean: float, deviation: float) -> None:
        self._mean, self._deviation = mean, deviation
        self._parts: list[regression.Answers] = []

    def add(self, predictions: Floats, labels: Floats, /) -> None:
        pair = np.array([labels, predictions[:, 0]], np.float64)
        self._parts.append(regression.Answers.of(*(pair * self._deviation + self._mean)))

    def measure(self) -> Measured:
        if not any(self._parts):
            return Measured({})
        answers = regression.Answers.join(self._parts)
        return Measured(metrics.measure(answers, regression.Quantity(self._mean)))


def best_cut(scores: Floats, is_positive: npt.NDArray[np.bool_]) -> float | None:
    """The threshold with the best F1, halfway to the next score. None without both classes."""
    if is_positive.all() or not is_positive.any():
        return None
    distinct, group = np.unique(scores, return_inverse=True)
    found = np.bincount(group, is_positive)[::-1].cumsum()[::-1]
    claimed = np.bincount(group)[::-1].cumsum()[::-1]
    best = int(np.argmax(found / (claimed + is_positive.sum())))
    lowest_in, highest_out = distinct[best], distinct[best - 1] if best else 0
    halfway = np.float32((lowest_in + highest_out) / 2)
    return float(halfway if halfway > highest_out else lowest_in)
