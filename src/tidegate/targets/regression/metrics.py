"""A regression's answers, the formulas of its metrics, and the residuals that the report draws."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
from typing_extensions import Self

from tidegate.records.dataset import NO_CLASS
from tidegate.records.evaluation import Band, Mistake, Residuals
from tidegate.records.manifest import COVERAGE, Manifest
from tidegate.records.monitoring import Histogram
from tidegate.targets.answers import (
    Answers,
    Array,
    Estimate,
    Floats,
    Formula,
    Guess,
    Indices,
    Labels,
    Mask,
    Measured,
)
from tidegate.wording import figure, rough

# Coverage this near to the promise is worth no warning, however many examples show it.
_COVERAGE_SLACK = 0.03
_MOST_POINTS, _BARS, _MOST_BANDS, _LEAST_BAND = 600, 41, 5, 30


@dataclasses.dataclass(frozen=True)
class Scores:
    prediction: Floats
    low: Floats
    high: Floats


@dataclasses.dataclass(frozen=True)
class RegressionAnswers(Answers):
    """In training there are no intervals yet."""

    low: Floats | None = None
    high: Floats | None = None

    @classmethod
    def of(cls, actual: Floats, predicted: Floats) -> Self:
        """Without intervals."""
        return cls(actual.astype(float), predicted, np.isfinite(predicted))

    def always(self, value: float) -> Self:
        """The answers of a model that always predicts this value."""
        constant = np.full(len(self), value)
        return dataclasses.replace(self, predicted=constant, low=constant, high=constant)

    @property
    def error(self) -> Floats:
        """Above 0 where the prediction is too high."""
        return np.subtract(self.predicted, self.actual)

    @property
    def covered(self) -> Mask | None:
        if self.low is None or self.high is None:
            return None
        # At the ends' own precision, or an interval that starts at 0.1 would not hold 0.1.
        actual = self.actual.astype(self.low.dtype)
        return (self.low <= actual) & (actual <= self.high)

    @property
    def severity(self) -> Floats:
        return np.where(self.error == 0, -1, abs(self.error))


def _rmse(answers: RegressionAnswers) -> Estimate:
    squared = Estimate.mean(answers.error**2)
    value = math.sqrt(squared.value)
    influence = squared.influence / (2 * value or 1)
    return Estimate(value, influence, len(answers), is_share=False, unit=value)


def _mae(answers: RegressionAnswers) -> Estimate:
    mean = Estimate.mean(abs(answers.error))
    return Estimate(mean.value, mean.influence, len(answers), is_share=False, unit=mean.value)


def _wape(answers: RegressionAnswers) -> Estimate | None:
    """The absolute errors as a share of the actual values' sizes. None where those are all 0."""
    errors, sizes = Estimate.mean(abs(answers.error)), Estimate.mean(abs(answers.actual))
    if not sizes.value:
        return None
    value = errors.value / sizes.value
    influence = (errors.influence - value * sizes.influence) / sizes.value
    return Estimate(value, influence, len(answers), is_share=False, unit=value)


def _r2(answers: RegressionAnswers) -> Estimate | None:
    """None where all actual values are equal, since there is then no variance to explain."""
    actual = answers.actual
    if actual.min() == actual.max():
        return None
    centre = Estimate.mean(actual).value
    total = Estimate.mean((actual - centre) ** 2)
    left = Estimate.mean(answers.error**2)
    unexplained = left.value / total.value
    influence = (unexplained * total.influence - left.influence) / total.value
    return Estimate(1 - unexplained, influence, len(answers), is_share=False, ends=(-math.inf, 1))


def _coverage(answers: RegressionAnswers) -> Estimate | None:
    """None for answers that have no interval."""
    covered = answers.covered
    return None if covered is None else Estimate.mean(covered)


def _formula(
    estimate: Callable[[RegressionAnswers], Estimate | None], centre: str = "mean"
) -> Formula:
    """The blind guess is taken from the eval labels, which no wild training row can spoil."""

    def guess(answers: RegressionAnswers, labels: "RegressionLabels") -> Guess:
        value = float(np.median(answers.actual) if centre == "median" else answers.actual.mean())
        blind = estimate(answers.always(value))
        assert blind, "What the model's answers define, so do these."
        return blind.value, f"always guessing the eval data's {centre} ({figure(value)})"

    return Formula(lambda answers, labels: estimate(answers), guess)


@dataclasses.dataclass(frozen=True)
class RegressionLabels(Labels):
    formulas: ClassVar = {
        "rmse": _formula(_rmse),
        "mae": _formula(_mae, "median"),
        "wape": _formula(_wape, "median"),
        "mase": _formula(lambda answers: None),
        "r2": _formula(_r2),
        "coverage": _formula(_coverage),
    }
    loss = "rmse"

    mean: float
    """The mean label of the training split."""

    @property
    def width(self) -> int:
        return 3

    def why_undefined(self, figure: str) -> str | None:
        return "only a forecast has a naive error to divide by" if figure == "mase" else None

    def mark(
        self, scores: Scores, actual: npt.NDArray[Any], manifest: Manifest
    ) -> RegressionAnswers:
        outputs = scores.prediction, scores.low, scores.high
        finite = np.isfinite(outputs).all(axis=0)
        # The gate refuses a model for such answers. As blind guesses, they leave metrics to show.
        predicted, low, high = (np.where(finite, each, np.float32(self.mean)) for each in outputs)
        return RegressionAnswers(np.asarray(actual, float), predicted, finite, low, high)

    def encode(self, actual: Array) -> Array:
        return actual.astype(float)

    def plain_answers(self, actual: Array, outputs: Floats) -> RegressionAnswers:
        return RegressionAnswers.of(actual, outputs)

    def of_rule(
        self, spellings: Sequence[str], index: Indices, like: RegressionAnswers, metric: str
    ) -> tuple[RegressionAnswers, str]:
        try:
            return dataclasses.replace(like, predicted=np.array(spellings, float)[index]), metric
        except ValueError as error:
            raise ValueError(f"not every value is a plain number ({error})") from None

    def tendencies(self, answers: RegressionAnswers) -> dict[str, Estimate]:
        return {"bias": Estimate.mean(answers.error, is_share=False)}

    def rankings(self, answers: RegressionAnswers) -> Iterator[tuple[str, Floats, Mask]]:
        """High against low values, whose AUC no outlier and no change of unit can move."""
        is_high = answers.actual > answers.actual.mean()
        if is_high.any() and not is_high.all():
            yield "high", answers.predicted, is_high

    def levels(self, answers: RegressionAnswers) -> Iterator[tuple[str, Floats, Floats]]:
        yield NO_CLASS, answers.actual, answers.predicted

    def answer_warnings(self, answers: RegressionAnswers) -> Iterator[str]:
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

    def mistake(self, answers: RegressionAnswers, row: int) -> Mistake:
        assert answers.low is not None and answers.high is not None
        actual, predicted = float(answers.actual[row]), float(answers.predicted[row])
        error = predicted - actual
        return Mistake(
            actual=rough(actual, error),
            predicted=rough(predicted, error),
            miss=error,
            interval=(float(answers.low[row]), float(answers.high[row])),
        )

    def diagnose(
        self, candidate: RegressionAnswers, served: RegressionAnswers | None
    ) -> dict[str, Any]:
        return {"residuals": _residuals(candidate)}

    def histogram(self, answers: RegressionAnswers) -> Histogram:
        return Histogram.by_tenths(answers.predicted)


class RegressionTally:
    """Takes standardised values, and measures in the label's own units."""

    def __init__(self, mean: float, deviation: float) -> None:
        self._mean, self._deviation = mean, deviation
        self._parts: list[RegressionAnswers] = []

    def add(self, predictions: Floats, labels: Floats, /) -> None:
        pair = np.array([labels, predictions[:, 0]], np.float64)
        self._parts.append(RegressionAnswers.of(*(pair * self._deviation + self._mean)))

    def measure(self) -> Measured:
        if not any(self._parts):
            return Measured({})
        return Measured(RegressionLabels(self._mean).measure(RegressionAnswers.join(self._parts)))


def _residuals(answers: RegressionAnswers) -> Residuals:
    order = np.argsort(answers.predicted, kind="stable")
    drawn = answers.take(order[:: math.ceil(len(order) / _MOST_POINTS)])
    assert drawn.covered is not None
    # Out to where 98% lie, so that a few outliers do not squeeze the rest into one bar.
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


def _band(answers: RegressionAnswers) -> Band:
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
