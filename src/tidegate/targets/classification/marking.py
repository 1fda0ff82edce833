"""Marks and measures a classifier's answers, for the gate and in training."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from tidegate.records.evaluation import Mistake
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Calibration, Histogram
from tidegate.targets.answers import Floats, Labels, Mask, Measured
from tidegate.targets.classification import diagnostics, metrics
from tidegate.targets.classification.answers import ClassAnswers, Classes, Scores
from tidegate.wording import some

# AUC ranks every example for every class, so it is left out where these would not fit in memory.
_MOST_RANKED_IN_TRAINING = 25_000_000

Cut = Callable[[Floats, Mask], float | None]
"""Chooses a threshold from the positive class's probabilities, and which examples have it."""


class ClassLabels(Classes, Labels):
    formulas = metrics.FORMULAS

    def mark(self, scores: Scores, actual: npt.NDArray[Any], manifest: Manifest) -> ClassAnswers:
        right = self.number([name.decode(errors="replace") for name in actual])
        known = self.number(manifest.classes)
        return ClassAnswers.of(self, known, right, scores.predicted, scores.probabilities)

    def why_undefined(self, figure: str) -> str | None:
        return metrics.why_undefined(figure, self)

    def tendencies(self, answers: ClassAnswers) -> dict[str, float]:
        selected = metrics.selected(answers, self)
        return {} if selected is None else {"selected": selected}

    def rankings(self, answers: ClassAnswers) -> Iterator[tuple[str, Floats, Mask]]:
        for scores, is_class in answers.rankings(self):
            yield self.names[answers.actual[is_class.argmax()]], scores, is_class

    def warnings(self, who: str, manifest: Manifest) -> Iterator[str]:
        if unknown := sorted(set(self.counts) - set(manifest.classes)):
            examples = sum(self.counts[name] for name in unknown)
            yield (
                f"{who} has no class for {examples:,} of the eval examples ({some(unknown)}), "
                "which count as wrong."
            )

    def mistake(self, answers: ClassAnswers, row: int) -> Mistake:
        return Mistake(
            actual=self.names[answers.actual[row]],
            predicted=self.names[answers.predicted[row]],
            confidence=float(answers.confidence[row]),
        )

    def diagnose(self, candidate: ClassAnswers, served: ClassAnswers | None) -> dict[str, Any]:
        return {
            "positive": self.positive_name,
            "classes": diagnostics.by_class(candidate, served, self),
            "confusion": diagnostics.confusion(candidate, self),
            "curves_class": diagnostics.curves_class(self),
            "curves": diagnostics.curves(candidate, self),
            "served_curves": diagnostics.curves(served, self) if served else None,
            "operating_points": diagnostics.operating_points(candidate, self),
        }

    def histogram(self, answers: ClassAnswers) -> Histogram:
        if self.binary:
            return Histogram.by_tenths(answers.ranked[:, 0])
        return Histogram.of(answers.predicted, range(1, self.width))

    def calibration(self, answers: ClassAnswers) -> Calibration:
        """Isotonic regression, with each step drawn in to a point at its centre.

        The steps themselves would tie the answers on each, and so change how they rank.
        """
        from sklearn.isotonic import IsotonicRegression

        said, came_true = answers.confidence, answers.correct
        if self.binary:
            said, came_true = answers.ranked[:, 0], answers.actual == self.ranked[0]
        said = said.astype(float)
        fitted = IsotonicRegression().fit_transform(said, came_true)
        seen, step = np.unique(fitted, return_inverse=True)
        centres = np.bincount(step, said) / np.bincount(step)
        about = diagnostics.curves_class(self) if self.binary else None
        return Calibration(about=about, said=centres.tolist(), seen=seen.tolist())


class ClassTally:
    """Keeps a few numbers of each example, however many classes there are."""

    def __init__(self, classes: int, positive: int | None, cut: Cut | None = None) -> None:
        self._cut = cut
        ranked = (1 if positive is None else positive,) if classes == 2 else tuple(range(classes))
        names = tuple(map(str, range(classes)))
        self._classes = ClassLabels(names, positive, ranked, top5=classes > 5, binary=classes == 2)
        self._parts: list[ClassAnswers] = []
        self._chances: list[Floats] = []
        self._runners_up: list[npt.NDArray[np.intp]] = []

    def add(self, probabilities: Floats, labels: npt.NDArray[np.integer[Any]], /) -> None:
        classes, positive = self._classes, self._classes.positive
        known = np.arange(classes.width, dtype=np.int32)
        likeliest = probabilities.argmax(axis=1)
        self._parts.append(
            ClassAnswers.of(classes, known, labels.astype(np.int32), likeliest, probabilities)
        )
        if positive is not None:
            self._chances.append(probabilities[:, positive].copy())
            self._runners_up.append(np.where(known == positive, -1, probabilities).argmax(axis=1))
        kept = sum(map(len, self._parts)) * classes.width if len(classes.ranked) > 1 else 0
        if kept > _MOST_RANKED_IN_TRAINING:
            self._classes = dataclasses.replace(classes, ranked=())
            self._parts = [dataclasses.replace(p, ranked=p.ranked[:, []]) for p in self._parts]

    def measure(self) -> Measured:
        if not any(self._parts):
            return Measured({})
        answers, positive = ClassAnswers.join(self._parts), self._classes.positive
        cut = None
        if positive is not None and self._cut:
            chances = np.concatenate(self._chances)
            if (cut := self._cut(chances, answers.actual == positive)) is not None:
                others = np.concatenate(self._runners_up)
                predicted = np.where(chances >= np.float32(cut), positive, others)
                answers = dataclasses.replace(answers, predicted=predicted)
        return Measured(self._classes.measure(answers), cut)
