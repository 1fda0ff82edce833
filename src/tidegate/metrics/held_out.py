"""Measures a model in training, from batches of its answers, and chooses its threshold."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from tidegate import metrics
from tidegate.targets import regression
from tidegate.targets.classification import Answers, Classes, Floats

# AUC ranks every example for every class, so it is left out where these would not fit in memory.
_MOST_RANKED = 25_000_000

Array = npt.NDArray[Any]
Cut = Callable[[Floats, Array], float | None]
"""Chooses a threshold from the positive class's probabilities, and which examples have it."""


@dataclasses.dataclass(frozen=True)
class Measured:
    values: dict[str, float]
    threshold: float | None = None


class Tally:
    """Keeps a few numbers of each example, however many classes there are."""

    def __init__(self, classes: int, positive: int | None, cut: Cut | None = None) -> None:
        self._cut = cut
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
        cut = None
        if positive is not None and self._cut:
            chances = np.concatenate(self._chances)
            if (cut := self._cut(chances, answers.actual == positive)) is not None:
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


def best_cut(scores: Floats, is_positive: Array) -> float | None:
    """The threshold with the best F1. None without both classes."""
    cuts = _Cuts.of(scores, is_positive)
    return cuts.threshold(cuts.best_f1()) if cuts else None


def cut_reaching(metric: str, least: float, scores: Floats, is_positive: Array) -> float | None:
    """Of the thresholds with this much precision or recall, that with the most of the other."""
    cuts = _Cuts.of(scores, is_positive)
    return cuts.threshold(cuts.reaching(metric, least)) if cuts else None


@dataclasses.dataclass(frozen=True)
class _Cuts:
    """Each distinct score, rising, and what a threshold there would select."""

    scores: Array
    found: Array
    claimed: Array

    @classmethod
    def of(cls, scores: Array, is_positive: Array) -> "_Cuts | None":
        if is_positive.all() or not is_positive.any():
            return None
        distinct, group = np.unique(scores, return_inverse=True)
        found = np.bincount(group, is_positive)[::-1].cumsum()[::-1]
        return cls(distinct, found, np.bincount(group)[::-1].cumsum()[::-1])

    def best_f1(self) -> int:
        return int(np.argmax(self.found / (self.claimed + self.found[0])))

    def reaching(self, metric: str, least: float) -> int:
        """With a standard error to spare, or fresh examples would miss the goal half of the time.

        Where no cut has that much, it is the one that comes nearest.
        """
        precision, recall = (self.found, self.claimed), (self.found, self.found[0])
        sought, other = (precision, recall) if metric == "precision" else (recall, precision)
        surely = _lower_bound(*sought)
        allowed = np.flatnonzero(surely >= min(least, surely.max()))[::-1]
        return int(allowed[np.argmax(np.divide(*other)[allowed])])

    def threshold(self, cut: int) -> float:
        """Halfway to the next score."""
        lowest_in, highest_out = self.scores[cut], self.scores[cut - 1] if cut else 0
        halfway = np.float32((lowest_in + highest_out) / 2)
        return float(halfway if halfway > highest_out else lowest_in)


def _lower_bound(hits: Array, trials: Array) -> Array:
    """Wilson's, at one standard error."""
    bound: Array = (hits + 0.5 - np.sqrt(hits * (1 - hits / trials) + 0.25)) / (trials + 1)
    return bound
