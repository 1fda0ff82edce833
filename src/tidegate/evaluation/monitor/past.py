"""The served model's ranking, loss and calibration, against those of the backtest's periods.

Without dated periods, calibration is judged by the release's own and by sampling noise.
"""

import math
import statistics
from collections.abc import Iterator, Sequence

from tidegate.checks.usual import CONFIDENCE, LEAST_PERIODS, Range, by_chance, usual_range
from tidegate.config.gate import Gate
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.gate import comparison
from tidegate.records.backtest import Backtest, Level, Period, Reading
from tidegate.records.evaluation import Check
from tidegate.records.metrics import METRICS
from tidegate.records.monitoring import Expectation
from tidegate.wording import figure, percent, quote

# In log odds, or in RMSEs. A smaller error of calibration costs under 2% of the loss.
_SLIGHT = 0.2
# A loss rises with the label's rate and spread, however good the model, and has a long tail.
_LOSS_CONFIDENCE = 0.999


def usual_periods(backtest: Backtest | None) -> list[Period]:
    """Those that limits come from. None, if they are too few or have no dates."""
    dated = [period for period in backtest.usual if period.last] if backtest else []
    return dated if len(dated) >= LEAST_PERIODS else []


def against_periods(
    gate: Gate, period: Period, earlier: Sequence[Period], loss: str
) -> Iterator[Check]:
    """`loss` names the metric that `Period.loss` is."""
    if period.ranking and (usual := periods.usual_ranking(earlier, period)):
        of_classes = METRICS[loss].task == METRICS["auc"].task
        title = "AUC" if of_classes else "The AUC of high labels against low ones"
        yield _within(gate, "auc", title, period.ranking.value, usual)
    if usual := usual_range([each.loss for each in earlier], period.loss.noise, _LOSS_CONFIDENCE):
        yield _within(gate, loss, METRICS[loss].title, period.loss.value, usual)
    levels = periods.usual_levels(earlier, period)
    yield from _calibration(period, [(name, level, usual) for name, level, _, usual in levels])


def against_release(period: Period, released: dict[str, Reading]) -> Iterator[Check]:
    """`released` are the errors of calibration at release, by class."""
    known = [(n, level, released[n]) for n, level in period.levels.items() if n in released]
    each_end = 1 - (1 - CONFIDENCE) / (2 * len(known) or 1)
    ranges = [
        (name, level, Range(then.value, by_chance(noise, each_end)))
        for name, level, then in known
        for noise in [math.hypot(level.surprise.noise, then.noise)]
    ]
    yield from _calibration(period, ranges)


def overdispersion(earlier: Sequence[Period]) -> float:
    """The variance between periods, as a share of one row's sampling variance.

    It is measured on loss and ranking, and stands for every metric that the backtest lacks.
    """
    found = [0.0]
    for readings in ([(p.loss, p.rows) for p in earlier], [(p.ranking, p.rows) for p in earlier]):
        known = [(reading, rows) for reading, rows in readings if reading and reading.noise]
        if len(known) >= LEAST_PERIODS:
            spread = statistics.variance(reading.value for reading, _ in known)
            between = spread - statistics.fmean(reading.noise**2 for reading, _ in known)
            found.append(between / statistics.fmean(r.noise**2 * rows for r, rows in known))
    return max(found)


def expectations(period: Period) -> dict[str, Expectation]:
    """Without the half row that a period adds to each rate."""

    def exact(level: Level, value: float) -> float:
        return (
            max(0, round(value * (period.rows + 1) - 0.5, 6)) / period.rows
            if level.is_rate
            else value
        )

    return {
        name: Expectation(
            actual=exact(each, each.actual.value), expected=exact(each, each.expected)
        )
        for name, each in period.levels.items()
    }


def _within(gate: Gate, name: str, title: str, value: float, usual: Range) -> Check:
    metric = METRICS[name]
    most = max(usual.reach, comparison.allowed_drop(gate, name, usual.centre))
    limit = usual.centre + most if metric.less_is_better else usual.centre - most
    sentence = (
        f"{title} is {figure(value)}, where {figure(usual.centre, value)} is usual for this job's "
        f"periods and the limit is {figure(limit, value)}."
    )
    passed = metric.drop(value, limit) <= 0
    return Check(kind="comparison", passed=passed, sentence=sentence, metric=name, threshold=limit)


def _calibration(period: Period, levels: Sequence[tuple[str, Level, Range]]) -> Iterator[Check]:
    """One check, of the level that lies furthest out."""

    def widened(level: Level, usual: Range) -> Range:
        slight = _SLIGHT * (1 if level.is_rate else period.loss.value)
        # A model that is right is no fault, however far off its predecessors were.
        low = min(usual.low, usual.centre - slight, -slight)
        high = max(usual.high, usual.centre + slight, slight)
        return Range((low + high) / 2, (high - low) / 2)

    def distance(each: tuple[str, Level, Range]) -> float:
        return abs(each[1].surprise.value - each[2].centre) / (each[2].reach or 1)

    if not levels:
        return
    name, level, usual = max(((n, each, widened(each, r)) for n, each, r in levels), key=distance)
    shown = percent if level.is_rate else figure
    expected = level.scaled(level.expected)
    low, high = (shown(level.unscaled(expected + end)) for end in (usual.low, usual.high))
    passed, found = usual.holds(level.surprise.value), expectations(period)[name]
    sentence = (
        f"The {f'share of {quote(name)}' if level.is_rate else 'mean label'} is "
        f"{shown(found.actual)}, where the model expected {shown(found.expected)} and the "
        f"limits are {low} and {high}."
    )
    if not passed:
        sentence += " Labels may be late or wrong. If they are right, retrain."
    yield Check(kind="comparison", passed=passed, sentence=sentence)
