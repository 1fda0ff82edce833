"""A forecast's answers, MASE, the naive forecast as the guess to beat, and what is drawn."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from tidegate.config.series import SERIES
from tidegate.records.forecast import Forecasts, Step, Track
from tidegate.records.manifest import Manifest
from tidegate.targets.answers import Array, Estimate, Floats, Formula, Guess, Indices
from tidegate.targets.regression.metrics import RegressionAnswers, RegressionLabels, Scores

ECHOED = ("naive", "naive_error", "step")
"""More outputs of a forecast's export. `naive_error` is 0 for a series that is too short."""

_TRACKS = 3


@dataclasses.dataclass(frozen=True)
class ForecastScores(Scores):
    naive: Floats
    naive_error: Floats
    step: Floats


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForecastAnswers(RegressionAnswers):
    naive: Floats
    naive_error: Floats
    step: Floats
    series: Array | None = None
    times: Floats | None = None

    def with_costs_of(self, other: Self) -> Self:
        """An error costs its ratio to the series' naive error."""
        return dataclasses.replace(self, naive=other.naive, naive_error=other.naive_error)

    def as_naive(self) -> Self:
        return dataclasses.replace(self, predicted=self.naive, low=self.naive, high=self.naive)

    def scaled(self, values: Floats) -> Floats:
        """NaN where the series has no naive error."""
        return values / np.where(self.naive_error > 0, self.naive_error, np.nan)


def _mase(answers: RegressionAnswers, labels: RegressionLabels) -> Estimate | None:
    if not isinstance(answers, ForecastAnswers) or not (counts := answers.naive_error > 0).any():
        return None
    mean, influence = Estimate.mean(answers.scaled(abs(answers.error))[counts]), 0.0 * counts
    influence[counts] = mean.influence
    return Estimate(mean.value, influence, mean.support, is_share=False, unit=mean.value)


def _against_naive(estimate: Callable[[Any, Any], Estimate | None]) -> Formula:
    def guess(answers: ForecastAnswers, labels: "ForecastLabels") -> Guess:
        naive = estimate(answers.as_naive(), labels)
        assert naive, "What the model's answers define, so do these."
        return naive.value, "the seasonal naive forecast"

    return Formula(estimate, guess)


@dataclasses.dataclass(frozen=True)
class ForecastLabels(RegressionLabels):
    formulas: ClassVar = {
        name: _against_naive(_mase if name == "mase" else formula.estimate)
        for name, formula in RegressionLabels.formulas.items()
    }
    columns: ClassVar = (SERIES,)

    def why_undefined(self, figure: str) -> str | None:
        return None

    def mark(self, scores: Scores, actual: Array, manifest: Manifest) -> RegressionAnswers:
        plain = super().mark(scores, actual, manifest)
        if not isinstance(scores, ForecastScores):
            return plain
        return ForecastAnswers(**vars(plain), **{name: getattr(scores, name) for name in ECHOED})

    def located(
        self, answers: ForecastAnswers, columns: Mapping[str, Array], times: Floats
    ) -> ForecastAnswers:
        return dataclasses.replace(answers, series=columns[SERIES], times=times)

    def diagnose(self, candidate: Any, served: Any | None) -> dict[str, Any]:
        return super().diagnose(candidate, served) | {"forecasts": _forecasts(candidate)}


def _forecasts(answers: ForecastAnswers) -> Forecasts:
    assert answers.series is not None and answers.times is not None
    names, series = np.unique(answers.series, return_inverse=True)
    own, naive = (_means(series, abs(each.error)) for each in (answers, answers.as_naive()))
    mase = own / np.where((scale := _means(series, answers.naive_error)) > 0, scale, np.nan)
    # For each series and period, the row that looks furthest ahead.
    order = np.lexsort((-answers.step, answers.times, series))
    is_new = np.diff(series[order], prepend=-1) | (np.diff(answers.times[order], prepend=0) != 0)
    drawn = order[is_new != 0]

    def track(number: int) -> Track:
        rows = answers.take(drawn[series[drawn] == number])
        assert rows.low is not None and rows.high is not None
        name, ends = names[number].decode(errors="replace"), (rows.low, rows.high)
        return _summed(rows, name=name, mase=mase[number], low=ends[0], high=ends[1])

    # A series that has stayed at 0 is forecast exactly, and shows nothing.
    ranked = [n for n in np.argsort(own / np.maximum(naive, 1e-300)) if naive[n] and scale[n]]
    shown = min(_TRACKS, len(ranked) // 2)
    return Forecasts(
        series=len(names),
        ahead=int((own < naive).sum()),
        total=_summed(answers.take(drawn), name="Total"),
        best=tuple(map(track, ranked[:shown])),
        worst=tuple(map(track, ranked[::-1][:shown])),
        steps=tuple(_steps(answers.take(answers.naive_error > 0))),
    )


def _means(groups: Indices, values: Floats) -> Floats:
    return np.bincount(groups, values) / np.bincount(groups)


def _summed(answers: ForecastAnswers, **fields: Any) -> Track:
    assert answers.times is not None
    times, period = np.unique(answers.times, return_inverse=True)
    sums = {n: np.bincount(period, getattr(answers, n)) for n in ("actual", "predicted", "naive")}
    given = {**sums, **fields, "times": times}
    return Track(**{name: np.asarray(value).tolist() for name, value in given.items()})


def _steps(answers: ForecastAnswers) -> Iterator[Step]:
    for step in np.unique(answers.step):
        rows = answers.take(answers.step == step)
        assert rows.low is not None and rows.high is not None and rows.covered is not None
        sizes = abs(rows.error), abs(rows.as_naive().error), rows.high - rows.low
        error, naive, width = (rows.scaled(each).mean() for each in sizes)
        covered = rows.covered.mean()
        yield Step(step=int(step), error=error, naive_error=naive, coverage=covered, width=width)
