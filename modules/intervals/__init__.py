"""The interval around a predicted quantity, from the misses of held-out examples.

It is conformal and locally weighted. A small model says how large a miss to expect of each row.
Divided by that, the held-out misses are on one scale, and their quantiles say how far the interval
must reach to either side.

held_out.py   the predictions to learn from
misses.py     the model of their size
"""

import dataclasses

import numpy as np
import tensorflow as tf

from tidegate.modules.intervals import misses
from tidegate.modules.intervals.misses import UsualMiss
from tidegate.modules.learners import HeldOut
from tidegate.modules.task import Features
from tidegate.targets import COVERAGE
from tidegate.targets.objectives import Floats
from tidegate.wording import count

# With fewer, each end would rest on a handful of misses, so both ends share them all.
_ROWS_FOR_TWO_ENDS = 100
_TELLING_ROWS = 30


@dataclasses.dataclass(frozen=True)
class Interval:
    usual_miss: UsualMiss
    below: float
    above: float
    """How far it reaches from the prediction, in usual misses."""
    warnings: tuple[str, ...] = ()

    def ends(self, predictions: tf.Tensor, features: Features) -> tuple[tf.Tensor, tf.Tensor]:
        """All are standardised, and of shape `[batch, 1]`."""
        usual = self.usual_miss(predictions, features)
        return predictions - self.below * usual, predictions + self.above * usual


def fit(held_out: HeldOut, seed: int = 0) -> Interval:
    usual_miss, scaled = misses.fit(held_out, seed)
    return Interval(usual_miss, *reach(scaled), _warnings(held_out))


def reach(scaled: Floats) -> tuple[float, float]:
    """How far below and above 0 a fresh one of these misses will lie, `COVERAGE` of the time.

    A fresh value is below the k-th of n with chance k / (n + 1), which is Weibull's quantile.
    """
    if len(scaled) < _ROWS_FOR_TWO_ENDS:
        either_way = float(np.quantile(abs(scaled), COVERAGE, method="weibull"))
        return either_way, either_way
    tail = (1 - COVERAGE) / 2
    low, high = np.quantile(scaled, [tail, 1 - tail], method="weibull")
    # An interval must hold its own prediction. Where nearly all misses fall on one side of it,
    # the other side's share goes to that one.
    if low > 0:
        low, high = 0, np.quantile(scaled, COVERAGE + np.mean(scaled < 0), method="weibull")
    elif high < 0:
        low, high = np.quantile(scaled, np.mean(scaled <= 0) - COVERAGE, method="weibull"), 0
    return float(-low), float(high)


def _warnings(held_out: HeldOut) -> tuple[str, ...]:
    if held_out.were_learnt:
        return (
            "The validation split is empty, so the intervals come from examples that the model "
            "learnt from, and are too narrow. Add examples.",
        )
    if len(held_out.rows) < _TELLING_ROWS:
        return (
            f"The intervals rest on {count(len(held_out.rows), 'held-out example')}, so they may "
            f"hold far more or less than {COVERAGE:.0%} of the actual values. Add examples.",
        )
    return ()
