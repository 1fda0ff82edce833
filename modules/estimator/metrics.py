"""Validation metrics, exact, from batches of probabilities. They are defined as the gate's are."""

import dataclasses
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.floating[Any]]
Indices = npt.NDArray[np.integer[Any]]

# AUC ranks every example for every class, so it is left out where these would not fit in memory.
_MOST_RANKED = 25_000_000


@dataclasses.dataclass(frozen=True)
class Measured:
    values: dict[str, float]
    threshold: float | None = None


class Tally:
    """Keeps a few numbers of each example, however many classes there are."""

    def __init__(self, classes: int, positive: int | None) -> None:
        self._classes, self._positive = classes, positive
        self._parts: dict[str, list[npt.NDArray[Any]]] = {}
        self._count = 0

    def add(self, probabilities: Floats, labels: Indices) -> None:
        self._count += len(labels)
        own = np.take_along_axis(probabilities, labels[:, None], axis=1)
        # As in scikit-learn, a tie goes to the later class.
        later = np.arange(self._classes) > labels[:, None]
        ahead = ((probabilities > own) | ((probabilities == own) & later)).sum(axis=1)
        parts = {"actual": labels, "likeliest": probabilities.argmax(axis=1), "top5": ahead < 5}
        if self._positive is not None:
            others = probabilities.copy()
            others[:, self._positive] = -1
            parts |= {"score": probabilities[:, self._positive].copy(), "else": others.argmax(1)}
        if self._classes == 2 or self._count * self._classes <= _MOST_RANKED:
            parts["scores"] = probabilities
        else:
            self._parts.pop("scores", None)
        for name, part in parts.items():
            self._parts.setdefault(name, []).append(part)

    def measure(self, threshold: Literal["auto"] | float | None = None) -> Measured:
        """A metric that these examples do not define is left out."""
        if not self._count:
            return Measured({})
        seen = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        actual, predicted = seen["actual"], seen["likeliest"]
        cut = (
            best_cut(seen["score"], actual == self._positive) if threshold == "auto" else threshold
        )
        if cut is not None and self._positive is not None:
            predicted = np.where(seen["score"] >= np.float32(cut), self._positive, seen["else"])
        values = self._of_decisions(actual, predicted)
        if self._classes > 5:
            values["top5"] = seen["top5"].mean()
        ranked = range(self._classes) if "scores" in seen else []
        if self._classes == 2:
            ranked = [1 if self._positive is None else self._positive]
        areas = [_auc(seen["scores"][:, number], actual == number) for number in ranked]
        if defined := [area for area in areas if area is not None]:
            values["auc"] = np.mean(defined)
        return Measured({name: float(value) for name, value in values.items()}, cut)

    def _of_decisions(self, actual: Indices, predicted: Indices) -> dict[str, Any]:
        hits, real, claimed = (
            np.bincount(labels, minlength=self._classes)
            for labels in (actual[actual == predicted], actual, predicted)
        )
        recall = hits / np.maximum(real, 1)
        values = {
            "accuracy": hits.sum() / real.sum(),
            "mean_class_accuracy": recall[real > 0].mean(),
        }
        # Of the positive class, or else the average over the classes that turn up.
        if self._positive is None:
            counted = real + claimed > 0
        else:
            counted = (np.arange(self._classes) == self._positive) & (real > 0)
        if counted.any():
            values["precision"] = (hits / np.maximum(claimed, 1))[counted].mean()
            values["recall"] = recall[counted].mean()
            values["f1"] = (2 * hits / np.maximum(real + claimed, 1))[counted].mean()
        return values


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


def _auc(scores: Floats, is_positive: npt.NDArray[np.bool_]) -> float | None:
    inside, outside = scores[is_positive], np.sort(scores[~is_positive])
    if not (len(inside) and len(outside)):
        return None
    below = np.searchsorted(outside, inside, "left") + np.searchsorted(outside, inside, "right")
    return float(below.mean() / (2 * len(outside)))
