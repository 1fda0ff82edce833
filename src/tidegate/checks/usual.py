"""The range in which a figure usually lies, from its values in earlier periods."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from tidegate.records.backtest import Reading

CONFIDENCE = 0.99
LEAST_PERIODS = 3


class Range(NamedTuple):
    centre: float
    reach: float

    @property
    def low(self) -> float:
        return self.centre - self.reach

    @property
    def high(self) -> float:
        return self.centre + self.reach

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


def usual_range(
    earlier: Sequence[Reading], noise: float, confidence: float = CONFIDENCE
) -> Range | None:
    """A t prediction interval for the next value, never narrower than its sampling `noise`.

    Each end alone holds at `confidence`. None if there are too few periods to tell.
    """
    if (size := len(earlier)) < LEAST_PERIODS:
        return None
    values = [each.value for each in earlier]
    spread, own_noise = statistics.variance(values), statistics.fmean(e.noise**2 for e in earlier)
    # Periods differ in size, so their sampling noise is exchanged for that of the next.
    between = max(0, spread - own_noise)
    variance = min(spread, own_noise, noise**2) + between + spread / size
    reach = float(special.stdtrit(size - 1, confidence)) * math.sqrt(variance)
    of_rows = by_chance(math.sqrt(between + noise**2), confidence)
    return Range(statistics.fmean(values), max(reach, of_rows))


def by_chance(noise: float, confidence: float = CONFIDENCE) -> float:
    """How far sampling noise alone reaches, in one direction."""
    return statistics.NormalDist().inv_cdf(confidence) * noise
