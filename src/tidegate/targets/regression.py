"""The target of a model that predicts a quantity, with an interval."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from tidegate.metrics.estimates import Estimate
from tidegate.records.dataset import Dataset
from tidegate.records.evaluation import Band, Mistake, Residuals
from tidegate.records.manifest import Manifest
from tidegate.targets import COVERAGE, HIGH, LOW, PREDICTION
from tidegate.wording import rough

Floats = npt.NDArray[np.floating[Any]]

# Coverage this near to the promise is worth no warning, however many examples show it.
_COVERAGE_SLACK = 0.03
_MOST_POINTS, _BARS, _MOST_BANDS, _LEAST_BAND = 600, 41, 5, 30


@dataclasses.dataclass(frozen=True)
class Scores:
    prediction: Floats
    low: Floats
    high: Floats


def read_scores(outputs: Mapping[str, npt.NDArray[Any]], manifest: Manifest) -> Scores:
    return Scores(outputs[PREDICTION], outputs[LOW], outputs[HIGH])


def prediction_columns(scores: Scores, manifest: Manifest) -> dict[str, npt.NDArray[Any]]:
    return {PREDICTION: scores.prediction, LOW: scores.low, HIGH: scores.high}


def explained(scores: Scores, manifest: Manifest) -> dict[str, npt.NDArray[Any]]:
    return {PREDICTION: scores.prediction}


def smoke_test_fault(
    plain: Mapping[str, Any], serialized: Mapping[str, Any], manifest: Manifest
) -> str | None:
    first, second = (
        np.ravel([answer[name] for name in (LOW, PREDICTION, HIGH)])
        for answer in (plain, serialized)
    )
    if len(first) != 3 or not np.isfinite(first).all():
        return f"The export's answer is not three finite numbers: {plain}"
    if not first[0] <= first[1] <= first[2]:
        return f"The export's prediction is outside its own interval: {plain}"
    if not np.allclose(first, second, rtol=0, atol=1e-4 * abs(first).max()):
        return f"The export's signatures disagree: {plain} and {serialized}"
    return None


def why_incomparable(dataset: Dataset, served: Manifest) -> str | None:
    return None


def labels_of(dataset: Dataset, candidate: Manifest, served: Manifest | None) -> "Quantity":
    assert dataset.spread, "ExampleGen measures every quantity."
    return Quantity(dataset.spread.mean)


@dataclasses.dataclass(frozen=True)
class Quantity:
    target: ClassVar[str] = "regression"
    width: ClassVar[int] = 3

    mean: float
    """Of the training split: the blind guess."""

    def mark(self, scores: Scores, actual: npt.NDArray[Any], manifest: Manifest) -> "Answers":
        outputs = scores.prediction, scores.low, scores.high
        finite = np.isfinite(outputs).all(axis=0)
        # The gate refuses a model for such answers. As blind guesses, they leave metrics to show.
        predicted, low, high = (np.where(finite, each, np.float32(self.mean)) for each in outputs)
        return Answers(np.asarray(actual, float), predicted, low, high, finite)

    def warnings(self, who: str, manifest: Manifest) -> Iterator[str]:
        yield from ()

    def doubts(self, answers: "Answers") -> Iterator[str]:
        assert answers.covered is not None
        coverage = Estimate.mean(answers.covered)
        least, most = coverage.interval()
        if least <= COVERAGE <= most or abs(coverage.value - COVERAGE) <= _COVERAGE_SLACK:
            return
        found = (
            f"The {COVERAGE:.0%} intervals hold {coverage.value:.1%} of the eval data's actual "
            "values, so they are"
        )
        if coverage.value > COVERAGE:
            yield f"{found} wider than they need to be."
        else:
            yield (
                f"{found} too narrow for it. The eval data may differ from the training data. "
                "To refuse such a model, set gate.floors.coverage."
            )

    def mistake(self, answers: "Answers", row: int) -> Mistake:
        assert answers.low is not None and answers.high is not None
        actual, predicted = float(answers.actual[row]), float(answers.predicted[row])
        miss = predicted - actual
        return Mistake(
            actual=rough(actual, miss),
            predicted=rough(predicted, miss),
            miss=miss,
            interval=(float(answers.low[row]), float(answers.high[row])),
        )

    def diagnose(self, candidate: "Answers", served: "Answers | None") -> dict[str, Any]:
        return {"residuals": residuals(candidate)}


@dataclasses.dataclass(frozen=True)
class Answers:
    """A row for each example. In training there are no intervals yet."""

    actual: Floats
    predicted: Floats
    low: Floats | None
    high: Floats | None
    finite: npt.NDArray[np.bool_]
    weights: Floats | None = None
    """The gate gives none: every eval example counts the same."""

    @classmethod
    def of(cls, actual: Floats, predicted: Floats, weights: Floats | None = None) -> "Answers":
        """Without intervals."""
        return cls(actual.astype(float), predicted, None, None, np.isfinite(predicted), weights)

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        names = [name for name, values in vars(parts[0]).items() if values is not None]
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return dataclasses.replace(parts[0], **joined)

    def take(self, rows: npt.NDArray[np.intp]) -> "Answers":
        taken = {name: values[rows] for name, values in vars(self).items() if values is not None}
        return dataclasses.replace(self, **taken)

    def always(self, value: float) -> "Answers":
        """Those of a model that says nothing else."""
        constant = np.full(len(self), value)
        return dataclasses.replace(self, predicted=constant, low=constant, high=constant)

    @property
    def error(self) -> Floats:
        """Above 0 where the prediction is too high."""
        return self.predicted - self.actual

    @property
    def covered(self) -> npt.NDArray[np.bool_] | None:
        if self.low is None or self.high is None:
            return None
        # At the ends' own precision, or an interval that starts at 0.1 would not hold 0.1.
        actual = self.actual.astype(self.low.dtype)
        return (self.low <= actual) & (actual <= self.high)

    @property
    def severity(self) -> Floats:
        return np.where(self.error == 0, -1, abs(self.error))

    def __len__(self) -> int:
        return len(self.actual)


def residuals(answers: Answers) -> Residuals:
    order = np.argsort(answers.predicted, kind="stable")
    drawn = answers.take(order[:: math.ceil(len(order) / _MOST_POINTS)])
    assert drawn.covered is not None
    # Out to where 98% lie, so that a few wild misses do not squeeze the rest into one bar.
    reach = float(np.quantile(abs(answers.error), 0.98)) or float(abs(answers.error).max()) or 1
    bars, _ = np.histogram(answers.error, _BARS, (-reach, reach))
    parts = np.array_split(order, min(_MOST_BANDS, len(order) // _LEAST_BAND or 1))
    columns = drawn.predicted, drawn.actual, drawn.covered
    return Residuals(
        points=tuple(zip(*(column.tolist() for column in columns), strict=True)),
        reach=reach,
        bars=tuple(bars.tolist()),
        bands=tuple(_band(answers.take(part)) for part in parts),
    )


def _band(answers: Answers) -> Band:
    assert answers.low is not None and answers.high is not None and answers.covered is not None
    coverage = Estimate.mean(answers.covered)
    return Band(
        least=answers.predicted.min(),
        most=answers.predicted.max(),
        size=len(answers),
        predicted=answers.predicted.mean(dtype=float),
        actual=answers.actual.mean(),
        mae=abs(answers.error).mean(),
        width=(answers.high - answers.low).mean(dtype=float),
        coverage=coverage.value,
        interval=coverage.interval(),
    )
