"""A classical forecast of each window of a series, from which a model learns to depart.

A window is a row of `[windows, periods]` that ends at its origin, with NaN where there is no
value. Its seasons are taken out, the rest is smoothed exponentially, and half of the trend goes on,
as in the Theta method (Assimakopoulos and Nikolopoulos, 2000).
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tidegate.targets.answers import Floats, Mask

_RATES = np.array([0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0])
_MOST_SMOOTHED = 120
# The weight of a cycle, against that of the next one.
_CYCLE_DECAY = 0.75
_LEAST_FACTOR = 0.05


def mean(values: Floats, weights: Floats | float = 1.0, axis: int = 1) -> Floats:
    """Of those that are present. NaN if none is."""
    present = ~np.isnan(values)
    total = (present * weights).sum(axis)
    return ratio((np.where(present, values, 0) * weights).sum(axis), total)


def median(values: Floats) -> Floats:
    """As `mean`. NumPy's `nanmedian` is slow, and warns of an empty row."""
    present = (~np.isnan(values)).sum(axis=1, keepdims=True)
    middle = np.hstack([np.maximum(present - 1, 0) // 2, present // 2])
    return mean(np.take_along_axis(np.sort(values, axis=1), middle, axis=1))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN where the bottom is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def filled(values: Floats, others: Floats | float) -> Floats:
    return np.where(np.isnan(values), others, values)


def carried_forward(values: Floats) -> Floats:
    """Each missing value becomes the last one before it in its row."""
    places = np.where(np.isnan(values), 0, np.arange(values.shape[1]))
    return np.take_along_axis(values, np.maximum.accumulate(places, axis=1), axis=1)


@dataclasses.dataclass(frozen=True)
class Seasons:
    """The seasons' effects on each period of a window, and on each step after it."""

    multiplies: Mask
    """`[windows, 1]`. An effect is a share of a window that is all above 0, or else an amount."""
    effects: Floats
    periods: int

    @classmethod
    def of(cls, windows: Floats, lengths: Sequence[int], steps: int) -> "Seasons":
        multiplies, periods = ~(windows <= 0).any(axis=1, keepdims=True), windows.shape[1]
        found = cls(multiplies, np.zeros((len(windows), periods + steps)), periods)
        for length in sorted(lengths):
            effects = _effects(found.removed(windows), multiplies, length)
            more = effects[:, (np.arange(periods + steps) - periods) % length]
            joined = found.effects + more + multiplies * found.effects * more
            found = dataclasses.replace(found, effects=joined)
        return found

    @property
    def growth(self) -> Floats:
        """What the seasons multiply each step by. 1 where they add."""
        return np.where(self.multiplies, _factors(self.effects[:, self.periods :]), 1)

    def removed(self, windows: Floats) -> Floats:
        effects = self.effects[:, : self.periods]
        return np.where(self.multiplies, windows / _factors(effects), windows - effects)

    def applied(self, values: Floats) -> Floats:
        """To a value for each window, or one for each of its steps."""
        values, effects = values.reshape(len(values), -1), self.effects[:, self.periods :]
        return np.where(self.multiplies, values * _factors(effects), values + effects)


def _factors(effects: Floats) -> Floats:
    return np.maximum(1 + effects, _LEAST_FACTOR)


def _effects(windows: Floats, multiplies: Mask, length: int) -> Floats:
    """`[windows, length]`, from step 1 on. They shrink to 0 as far as noise explains them."""
    trend = _centred_mean(windows, length)
    departures = np.where(multiplies, ratio(windows, trend) - 1, windows - trend)
    padded = np.pad(departures, ((0, 0), (-windows.shape[1] % length, 0)), constant_values=np.nan)
    cycles = padded.reshape(len(windows), -1, length)
    weights = _CYCLE_DECAY ** np.arange(cycles.shape[1])[::-1, np.newaxis] * ~np.isnan(cycles)
    effects = mean(cycles, weights)
    effects -= mean(effects)[:, np.newaxis]
    # The share of one cycle's noise that is left in each effect.
    left = mean(ratio(np.square(weights).sum(axis=1), np.square(weights.sum(axis=1))))
    scatter = mean(mean(np.square(cycles - effects[:, np.newaxis]), weights))
    # One cycle shows no scatter, so its noise is taken from the changes between its periods.
    of_one = mean(np.square(np.diff(effects))) / 2
    noise = np.where(left < 0.85, scatter * left / np.maximum(1 - left, 0.15), of_one)
    kept = np.clip(1 - ratio(noise, mean(np.square(effects))), 0, 1)
    return filled(kept[:, np.newaxis] * effects, 0)


def _centred_mean(windows: Floats, length: int) -> Floats:
    """Over one cycle, or the nearest whole one at either end. NaN if a series is shorter."""
    present, periods = ~np.isnan(windows), windows.shape[1]
    first = present.argmax(axis=1)[:, np.newaxis]
    sums, counts = (
        np.pad(each.cumsum(axis=1), ((0, 0), (1, 0))) for each in (filled(windows, 0), present)
    )

    def over_cycle(before: int) -> Floats:
        start = np.minimum(np.maximum(np.arange(periods) - before, first), periods - length)
        total, count = (
            np.take_along_axis(each, start + length, 1) - np.take_along_axis(each, start, 1)
            for each in (sums, counts)
        )
        return ratio(total, count)

    centred = (over_cycle(length // 2) + over_cycle((length - 1) // 2)) / 2
    return np.where(periods - first >= length, centred, np.nan)


@dataclasses.dataclass(frozen=True)
class Smoothed:
    """Each field has a number for each window."""

    level: Floats
    rate: Floats
    """The weight of the newest value in the level."""
    error: Floats
    """The mean absolute error, one step ahead."""

    @classmethod
    def of(cls, windows: Floats) -> "Smoothed":
        """Averages over several rates, each weighted by how well it has forecast its window."""
        recent = windows[:, -_MOST_SMOOTHED:]
        present = ~np.isnan(recent)
        start = mean(recent, present.cumsum(axis=1) <= 3)
        levels = np.tile(start, (len(_RATES), 1))
        errors, seen, counted = np.zeros_like(levels), np.zeros(len(recent)), np.zeros(len(recent))
        for values, is_present in zip(recent.T.copy(), present.T.copy(), strict=True):
            error = np.where(is_present, values - levels, 0)
            counts = is_present & (seen > 0)
            seen += is_present
            errors, counted = 0.98 * errors + abs(error) * counts, 0.98 * counted + counts
            levels += np.maximum(_RATES[:, np.newaxis], 1 / np.maximum(seen, 1)) * error
        weights = filled(ratio(errors.min(axis=0), errors), 1) ** (counted / 2)
        weights /= weights.sum(axis=0)
        error = ratio((weights * errors).sum(axis=0), counted)
        return cls((weights * levels).sum(axis=0), _RATES @ weights, error)


def slope(windows: Floats) -> Floats:
    """Of the least-squares line through each window. 0 for fewer than three values."""
    times = np.where(np.isnan(windows), np.nan, np.arange(windows.shape[1]))
    times -= mean(times)[:, np.newaxis]
    slopes = filled(ratio(mean(times * windows), mean(times * times)), 0)
    return np.where((~np.isnan(windows)).sum(axis=1) > 2, slopes, 0)
