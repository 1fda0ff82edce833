"""Measures a model on one period's rows, and finds what is unusual about the result."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tidegate.checks.usual import CONFIDENCE, Range, usual_range
from tidegate.dataset.splits import to_datetime
from tidegate.records.backtest import Level, Period, Reading
from tidegate.records.metrics import METRICS
from tidegate.spellings import DAY
from tidegate.targets.answers import Answers, Array, Estimate, Floats, Labels

RANKING = "ranking"
"""`Labels.ranking`, where it stands among the metrics."""

_MOST_CLASSES = 10
_WEEK = 7 * DAY


def measure(labels: Labels, answers: Answers, times: Floats | None = None) -> Period:
    """`times` are those of the same rows, in seconds."""
    loss, ranking = labels.estimate(labels.loss, answers), labels.ranking(answers)
    assert loss, "Any rows define a loss."
    dated = np.zeros(0) if times is None else _plausible(times[~np.isnan(times)])
    commonest = sorted(labels.levels(answers), key=lambda each: -each[1].mean())[:_MOST_CLASSES]
    return Period(
        first=to_datetime(float(dated.min())) if len(dated) else None,
        last=to_datetime(float(dated.max())) if len(dated) else None,
        rows=len(answers),
        loss=reading(loss),
        ranking=reading(ranking) if ranking else None,
        levels={name: _level(actual, expected) for name, actual, expected in commonest},
    )


def _plausible(times: Floats) -> Floats:
    """A period that ended at one mistyped date, years ahead, would leave no later row new."""
    if not len(times):
        return times
    low, high = np.quantile(times, [0.02, 0.98], method="lower")
    kept: Floats = times[times <= high + max(high - low, _WEEK)]
    return kept


def reading(estimate: Estimate) -> Reading:
    return Reading(value=estimate.value, noise=math.sqrt(estimate.variance))


def _level(actual: Array, expected: Floats) -> Level:
    error, size = Estimate.mean(actual - expected.astype(float)), len(actual)
    if actual.dtype != bool:
        mean, noise = reading(Estimate.mean(actual)), math.sqrt(error.variance)
        return Level(actual=mean, expected=mean.value - error.value, noise=noise, is_rate=False)
    # Half a row of either kind keeps the log odds finite.
    rate, said = ((float(each.sum(dtype=float)) + 0.5) / (size + 1) for each in (actual, expected))
    # Where few rows have the class, the noise to expect is more than that which was seen.
    to_expect = float(np.mean(expected * (1 - expected), dtype=float)) / size
    return Level(
        actual=Reading(value=rate, noise=math.sqrt(rate * (1 - rate) / size)),
        expected=said,
        noise=math.sqrt(max(error.variance, to_expect)),
        is_rate=True,
    )


def estimate_both(
    labels: Labels, candidate: Answers, served: Answers
) -> Iterator[tuple[str, Estimate, Estimate]]:
    for name, new in labels.estimate_each(candidate):
        if old := labels.estimate(name, served):
            yield name, new, old
    if (ranks := labels.ranking(candidate)) and (old := labels.ranking(served)):
        yield RANKING, ranks, old


def changes(labels: Labels, candidate: Answers, served: Answers) -> dict[str, Reading]:
    both = estimate_both(labels, candidate, served)
    return {name: change(name, new, old) for name, new, old in both}


def change(name: str, new: Estimate, old: Estimate, released: float | None = None) -> Reading:
    """How much worse `new` is on the same rows. Of a loss, the logarithm of the ratio.

    `released` is a value from other rows, which then stands in for that of `old`.
    """
    before = old.value if released is None else released
    if not _is_loss(name):
        variance = new.paired_variance(old) if released is None else new.variance
        return Reading(value=before - new.value, noise=math.sqrt(variance))
    if min(new.value, old.value, before) <= 0:
        return Reading(value=0, noise=0)
    influence = new.influence / new.value - (old.influence / old.value if released is None else 0)
    # Equally good models are about equally noisy. A few enormous errors must not excuse themselves.
    noise = min(math.sqrt(influence @ influence), 2 * math.sqrt(old.variance) / old.value)
    return Reading(value=math.log(new.value / before), noise=max(noise, 1 / len(influence)))


def _is_loss(name: str) -> bool:
    return name != RANKING and METRICS[name].less_is_better


def usual_ranking(
    earlier: Sequence[Period], period: Period, confidence: float = CONFIDENCE
) -> Range | None:
    if period.ranking is None:
        return None
    known = [each.ranking for each in earlier if each.ranking]
    return usual_range(known, period.ranking.noise, confidence)


def usual_levels(
    earlier: Sequence[Period], period: Period, confidence: float = CONFIDENCE
) -> Iterator[tuple[str, Level, Range, Range]]:
    """Each level that has a history, with the usual ranges of its `height` and its `surprise`.

    Each range as a whole holds at `confidence`, and so do those of all classes together.
    """
    each_end = 1 - (1 - confidence) / (2 * len(period.levels) or 1)
    for name, level in period.levels.items():
        known = [each.levels[name] for each in earlier if name in each.levels]
        height = usual_range([each.height for each in known], level.height.noise, each_end)
        surprise = usual_range([each.surprise for each in known], level.surprise.noise, each_end)
        if height and surprise:
            yield name, level, height, surprise
