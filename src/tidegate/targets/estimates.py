"""A metric's value, with a confidence interval for it and for its difference from another model's.

An estimate holds every example's influence on the value (the delta method; DeLong's for AUC).
The squared influences sum to the variance. Subtracting two models' influences example by
example pairs the comparison, so what both find hard adds no noise.
"""

import dataclasses
import math
from typing import Any

from numpy.typing import NDArray
from typing_extensions import Self

from tidegate.records.evaluation import Difference, Interval

_Z = 1.959963984540054  # 95%, two-sided


@dataclasses.dataclass(frozen=True)
class Estimate:
    value: float
    influence: NDArray[Any]
    support: int
    """How many examples the value rests on, for when they all agree and show no variance."""
    is_share: bool = True
    """Whether the value lies between 0 and 1."""
    ends: Interval = (0, math.inf)
    """What any other value lies between."""
    unit: float = 1
    """About what one example's mistake costs, before it is averaged."""

    @classmethod
    def mean(
        cls, each: NDArray[Any], is_share: bool = True, weights: NDArray[Any] | None = None
    ) -> Self:
        """Of a number, or a truth, for each example."""
        relative = 1.0 if weights is None else weights / weights.mean(dtype=float)
        value = float((relative * each.astype(float)).mean())
        return cls(value, relative * (each.astype(float) - value) / len(each), len(each), is_share)

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence)

    def interval(self) -> Interval:
        """For a share, Wilson's, at the sample size that gives a proportion this variance."""
        p, variance = self.value, self.variance
        if not self.is_share:
            reach = _Z * math.sqrt(variance)
            return max(self.ends[0], p - reach), min(self.ends[1], p + reach)
        size = p * (1 - p) / variance if variance > 1e-24 and 0 < p < 1 else self.support
        pull = _Z**2 / size
        centre = (p + pull / 2) / (1 + pull)
        reach = math.sqrt(p * (1 - p) * pull + pull**2 / 4) / (1 + pull)
        return max(0.0, min(p, centre - reach)), min(1.0, max(p, centre + reach))

    def paired_variance(self, other: Self) -> float:
        """Of the difference from another model's estimate on the same examples."""
        influence = self.influence - other.influence
        # At least what one disagreement would give: two models that agree on a small sample
        # are not thereby known to be equal.
        least = max(self.unit, other.unit) / max(self.support, other.support)
        return max(float(influence @ influence), least**2)

    def minus(self, other: Self) -> Difference:
        value, reach = self.value - other.value, _Z * math.sqrt(self.paired_variance(other))
        most = 1 if self.is_share else math.inf
        return Difference(
            value=value, interval=(max(-most, value - reach), min(most, value + reach))
        )
