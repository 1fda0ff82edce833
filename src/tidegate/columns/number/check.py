"""Numbers in the data check: summarised and compared by their percentiles."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx_bsl import sketches

from tidegate.columns import two_sample
from tidegate.columns.base import Faults
from tidegate.columns.profiles import PERCENTILES, SERIAL, NumberProfile, Outline
from tidegate.columns.two_sample import Difference, Percentiles, beyond_usual, compare_shares
from tidegate.columns.values import Floats, Values
from tidegate.records.dataset import Spread
from tidegate.wording import percent

# Log changes of scale: the least that suggests other units (a mile is 1.61 km), one that
# seasonality rarely reaches, and one that it never does.
_OTHER_UNITS, _LIKELY_OTHER_UNITS, _SURELY_OTHER_UNITS = math.log(1.5), math.log(3), math.log(6)
# How far beyond its earlier scales a column's must lie, once their range is widened by _SLACK.
_UNUSUAL, _SLACK = math.log(1.35), 0.5
# With fewer splits than this, a history shows only a part of how far a column moves.
_LONG_HISTORY = 12
# The share of values outside the earlier range that confirms a change of scale.
_OUTSIDE = 0.25
# Values that lie _FAR_OUT times the whole earlier range outside it count in this share of the
# rows. Those _OFF_SCALE times larger or smaller than the earlier ones count in twice that share.
_FAR_OUT, _OFF_SCALE, _FAR_OUT_SHARE = 3, 5, 0.045
# Zeros in this share of the rows are a default that was filled in, where they used to be rare.
_MORE_ZEROS = 0.2
_DEGREES_APART = 25
# Whole numbers up to this may be a code, such as an hour or a week, in which 0 is ordinary.
_HIGHEST_CODE = 53
# Whole numbers were scaled, and are no new codes, if this share has left the earlier range and the
# spread over the mean is the same, to within this factor.
_MOVED, _SAME_SPREAD = 0.75, 1.3
_LEAST_VALUES = 10
_IN_OTHER_UNITS, _OUT_OF_RANGE = "looks to be in other units", "has values far outside its range"
_ZERO_FILLED = "has filled with zeros"

_BUCKETS, _RANK_ERROR, _POINTS_PER_BATCH = 10, 0.01, 1024


class HistogramSketch:
    """A mergeable summary, of bounded size, of the values other than zero.

    TFDV builds its histograms bucket by bucket in Python, which is most of its time on a wide
    table. They are too coarse to test for drift: in a column of mostly zeros, every decile is zero.
    """

    def __init__(self) -> None:
        self._quantiles = sketches.QuantilesSketch(_RANK_ERROR, 1 << 32, 1)
        self._whole_and_distinct = True

    def add(self, numbers: Values) -> None:
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        self._whole_and_distinct = bool(
            self._whole_and_distinct and np.all(counts == 1) and np.all(values == np.rint(values))
        )
        values, counts = values[values != 0], counts[values != 0]
        if len(values) > _POINTS_PER_BATCH:
            # The sketch costs several times more per value than sorting does.
            values, cumulative = _thin(values, np.cumsum(counts), _POINTS_PER_BATCH)
            counts = np.diff(cumulative, prepend=0)
        if len(values):
            self._quantiles.AddValues(pa.array(values), pa.array(counts.astype(np.float64)))

    def merge(self, other: "HistogramSketch") -> None:
        self._quantiles.Merge(other._quantiles)
        self._whole_and_distinct &= other._whole_and_distinct

    def complete(self, feature: statistics_pb2.FeatureNameStatistics) -> None:
        """Adds the median and the histograms to the rest of a column's statistics."""
        stats = feature.num_stats
        values, cumulative = self._nonzero()
        if len(values):
            percentiles = feature.custom_stats.add(name=PERCENTILES).histogram
            percentiles.type = statistics_pb2.Histogram.QUANTILES
            knots, below = _thin(values, cumulative, 100)
            _fill(percentiles, np.append(knots[0], knots), np.diff(below, prepend=0))
        if stats.num_zeros:
            at = int(np.searchsorted(values, 0))
            counts = np.insert(np.diff(cumulative, prepend=0), at, stats.num_zeros)
            values, cumulative = np.insert(values, at, 0), np.cumsum(counts)
        if not len(values):
            return
        total = cumulative[-1]
        stats.median = values[np.searchsorted(cumulative, total / 2)]

        edges = np.linspace(values[0], values[-1], _BUCKETS + 1 if len(values) > 1 else 2)
        below = cumulative[np.searchsorted(values, edges[1:], side="right") - 1]
        standard = stats.histograms.add(type=statistics_pb2.Histogram.STANDARD)
        _fill(standard, edges, np.diff(below, prepend=0))

        ranks = np.searchsorted(cumulative, np.linspace(0, total, _BUCKETS + 1))
        deciles = stats.histograms.add(type=statistics_pb2.Histogram.QUANTILES)
        _fill(deciles, values[ranks], np.full(_BUCKETS, total / _BUCKETS))

        # Measurements packed this closely would repeat a value by chance.
        if self._whole_and_distinct and values[-1] - values[0] < min(10, total / 20) * total:
            feature.custom_stats.add(name=SERIAL, num=1)

    def _nonzero(self) -> tuple[Floats, Floats]:
        """Distinct values in order, and the number of rows up to and including each."""
        values, cumulative = (
            array.flatten().to_numpy(zero_copy_only=False)
            for array in self._quantiles.GetQuantilesAndCumulativeWeights(1000)
        )
        last = np.append(values[1:] != values[:-1], True) & (values != 0) & (cumulative > 0)
        return values[last], cumulative[last]


def _thin(values: Values, cumulative: Values, points: int) -> tuple[Floats, Floats]:
    """The values at evenly spaced ranks, the least and the greatest among them."""
    kept = np.unique(np.searchsorted(cumulative, np.linspace(0, cumulative[-1], points + 1)))
    return values[kept], cumulative[kept]


def _fill(histogram: statistics_pb2.Histogram, edges: Floats, counts: Floats) -> None:
    for low, high, count in zip(edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)


class NumberSketch:
    """Adds the statistics that TFDV computes, for commands that do not run it."""

    def __init__(self) -> None:
        self._histograms, self._zeros = HistogramSketch(), 0
        self._spread: Spread | None = None

    def add(self, values: pa.Array) -> None:
        stored = values.to_numpy()
        self._histograms.add(stored)
        self._zeros += int((stored == 0).sum())
        self._spread = Spread.joined([self._spread, Spread.of(stored.astype(float))])

    def complete(self, feature: statistics_pb2.FeatureNameStatistics) -> None:
        stats = feature.num_stats
        if spread := self._spread:
            stats.min, stats.max = spread.minimum, spread.maximum
            stats.mean, stats.std_dev, stats.num_zeros = spread.mean, spread.deviation, self._zeros
        self._histograms.complete(feature)


def differences(old: NumberProfile, new: NumberProfile) -> Iterator[Difference]:
    """Zeros are tested apart, or they would hide any change in a column that is mostly zeros."""
    zeros = old.stats.num_zeros, new.stats.num_zeros
    if any(zeros):
        yield compare_shares("zeros", zeros[0], old.present, zeros[1], new.present)
    if not (old.nonzero and new.nonzero):
        return
    before, after = (
        Percentiles(side.percentiles, side.shares, side.nonzero) for side in (old, new)
    )
    median = "non-zero median" if any(zeros) else "median"

    def spread(side: Percentiles) -> str:
        low, middle, high = (_number(side.value_at(share)) for share in (0.05, 0.5, 0.95))
        return f"{median} {middle}, mostly {low} to {high}"

    outcome = two_sample.kolmogorov_smirnov(before, after)
    test = Difference("values", spread(before), spread(after), outcome)
    yield test
    if (p_value := two_sample.rescaled(before, after)) is not None:
        yield test._replace(outcome=outcome._replace(p_value=p_value))


def breakage(now: Outline, earlier: Sequence[Outline], gross: bool = False) -> Faults:
    zeros = max(past.zeros / past.present for past in earlier)
    if zeros < 0.01 and now.zeros >= max(_MORE_ZEROS * now.present, _LEAST_VALUES):
        share = percent(now.zeros / now.present)
        yield _ZERO_FILLED, f"{share}, where it had at most {percent(zeros)}"
    measured = [past for past in earlier if past.quantiles and past.nonzero >= _LEAST_VALUES]
    if now.nonzero < _LEAST_VALUES or not measured:
        return
    last = max(measured[-3:], key=lambda past: past.present)
    evidence = f"{_spread(now)}, where it had {_spread(last)}"
    if _other_sign(now, measured):
        yield "has values of the other sign", evidence
    if _rescaled(now, measured, gross) or (not gross and _in_other_temperature_unit(now, measured)):
        yield _IN_OTHER_UNITS, evidence
    if _far_out(now, measured):
        yield _OUT_OF_RANGE, evidence


def input_breakage(now: Outline, earlier: Sequence[Outline]) -> Faults:
    found = breakage(now, earlier)
    yield from (
        each for each in found if each[0] != _IN_OTHER_UNITS or not _is_subset(now, earlier)
    )
    yield from _always_zero(now, earlier)


def gross_breakage(now: Outline, earlier: Sequence[Outline]) -> Faults:
    yield from breakage(now, earlier, gross=True)
    yield from _always_zero(now, earlier)


def _always_zero(now: Outline, earlier: Sequence[Outline]) -> Faults:
    zeros = max(past.zeros / past.present for past in earlier)
    # Zero is the commonest default. In a code, such as a weekday or an hour, it is one value.
    if now.zeros == now.present >= _LEAST_VALUES and zeros < _MORE_ZEROS:
        whole = all(value.is_integer() for past in earlier for value in past.quantiles)
        if not whole or _span(earlier)[1] > _HIGHEST_CODE:
            yield _ZERO_FILLED, f"100%, where it had at most {percent(zeros)}"


def unless_codes(faults: Faults, now: Outline, earlier: Sequence[Outline]) -> Faults:
    """Without the faults that new codes would explain, or the rows of a few known ones."""
    are_whole = all(value.is_integer() for side in (now, *earlier) for value in side.quantiles)
    for change, evidence in faults:
        if change in (_IN_OTHER_UNITS, _OUT_OF_RANGE):
            is_sound = are_whole and _could_be_codes(now, earlier)
        else:
            only_code_0 = not now.nonzero and any(past.zeros for past in earlier)
            is_sound = are_whole and change == _ZERO_FILLED and only_code_0
        if not is_sound:
            yield change, evidence


def _could_be_codes(now: Outline, earlier: Sequence[Outline]) -> bool:
    """New codes start anywhere above zero. Numbers in other units are the old ones, scaled."""
    (low, high), values = _span(earlier), np.array(now.quantiles)
    past = max(earlier, key=lambda each: each.nonzero)
    if values[0] < min(low, 0):
        return False
    outside = values[(values < low) | (values > high)]
    if len(distinct := np.unique(outside)) < 3:
        return True
    # In cents or in months, even a part of the rows has a common factor.
    unscaled = distinct / math.gcd(*map(int, distinct))
    if (
        low <= unscaled[0]
        and unscaled[-1] <= high
        and np.ptp(unscaled) >= np.ptp(past.quantiles) / 3
    ):
        return False
    # Rounding hides the factor. But all rows then move, and their spread grows as they do.
    ours, theirs = (np.std(q) / np.abs(q).mean() for q in (values, past.quantiles))
    is_as_wide = theirs / _SAME_SPREAD <= ours <= theirs * _SAME_SPREAD
    return not (
        len(outside) >= _MOVED * len(values) and is_as_wide and _same_shape(now, past, False)
    )


def usual_values(past: Outline, size: int, random: np.random.Generator) -> Values:
    values = random.choice(past.quantiles or [0], size)
    return np.where(random.random(size) * past.present < past.zeros, 0, values)


def _is_subset(now: Outline, earlier: Sequence[Outline]) -> bool:
    """Whether this looks like a subset, as a cold week is of a year: in range, and narrower."""
    measured = [past for past in earlier if past.quantiles]
    low, high = _span(measured)
    width, *widths = (np.log(np.abs(side.quantiles)).std() for side in (now, *measured))
    return bool(low <= now.quantiles[1] <= now.quantiles[-2] <= high and width < 0.8 * max(widths))


def _rescaled(now: Outline, earlier: Sequence[Outline], gross: bool) -> bool:
    """A change of units scales the values and their spread alike, and keeps no old value."""
    if np.isin(now.quantiles, [past.quantiles for past in earlier]).mean() >= 0.5:
        return False
    sides = (now, *earlier)
    logs = np.log(np.abs([side.quantiles for side in sides]))
    sizes, errors = logs.mean(axis=1), logs.std(axis=1) / np.sqrt([s.nonzero for s in sides])
    change = beyond_usual(sizes[0], sizes[1:].tolist(), _SLACK)
    factor = abs(sizes[0] - np.median(sizes[1:]))
    if abs(change) < max(_UNUSUAL, 4 * errors[0]) or factor < _OTHER_UNITS:
        return False
    (low, high), values = _span(earlier), np.array(now.quantiles)
    width, *widths = (side.quantiles[-2] - side.quantiles[1] for side in sides)
    wider, narrower = (width, np.median(widths))[:: 1 if change > 0 else -1]
    # A temperature that comes near zero changes by any factor, but its spread does not.
    if abs(change) >= _SURELY_OTHER_UNITS and (
        (change > 0 and low >= 0) or wider >= math.exp(_SURELY_OTHER_UNITS) * narrower
    ):
        return True
    too_narrow = change < 0 and max(widths) > math.exp(1.5 * factor) * width
    if gross or too_narrow or wider < math.exp(max(_UNUSUAL, 0.6 * factor)) * narrower:
        return False
    # Seasonality can explain this much, in a column that has varied before.
    moved = max((sizes - 2 * errors)[1:].max() - (sizes + 2 * errors)[1:].min(), 0)
    unexplained = abs(change) - moved * _LONG_HISTORY / len(earlier)
    is_long = len(earlier) >= _LONG_HISTORY
    far = unexplained >= _LIKELY_OTHER_UNITS or (is_long and abs(change) >= _OTHER_UNITS)
    outside = np.mean((values < low) | (values > high))
    if far and outside >= _OUTSIDE and min(low, values[0]) >= 0:
        return True
    # Inside the earlier range only the shape is evidence, and that needs many values.
    can_tell = outside > 0 or (low >= 0 and now.nonzero >= 20 * _LEAST_VALUES)
    largest = max(earlier, key=lambda past: past.nonzero)
    steady = unexplained >= _UNUSUAL
    return bool(steady and can_tell and _same_shape(now, largest, bool(outside >= _OUTSIDE)))


def _same_shape(now: Outline, past: Outline, with_offset: bool) -> bool:
    """Whether one factor takes each quantile to the earlier one of about its rank."""
    sides = (np.subtract(q, np.median(q) * with_offset) for q in (now.quantiles, past.quantiles))
    ours, theirs = (side / (np.abs(side[2:-2]).mean() or 1) for side in sides)
    ranks = 1 + round(len(ours) * math.sqrt(1 / now.nonzero + 1 / past.nonzero))
    padded, rounding = np.pad(theirs, ranks, constant_values=(-np.inf, np.inf)), 0.02
    lower, upper = padded[: -2 * ranks] - rounding, padded[2 * ranks :] + rounding
    return bool(np.all((lower <= ours) & (ours <= upper)))


def _in_other_temperature_unit(now: Outline, earlier: Sequence[Outline]) -> bool:
    """Celsius for Fahrenheit, or the reverse: the one common change of unit with an offset."""
    values, usual = np.array(now.quantiles), np.array([past.quantiles for past in earlier])
    low, high = usual.min(), usual.max()
    if low <= values[10] <= high or abs(values[10] - np.median(usual)) < _DEGREES_APART:
        return False
    widest = np.ptp(usual, axis=1).max()
    # Each conversion, with the range of weather in that unit. Outside it, prices could fit too.
    ways = ((values * 1.8 + 32, -60, 120), ((values - 32) / 1.8, -50, 50))
    return any(
        least <= low <= high <= most
        and usual[:, 3].min() <= back[10] <= usual[:, -4].max()
        and widest / 4 <= np.ptp(back) <= widest * 1.5
        for back, least, most in ways
    )


def _far_out(now: Outline, earlier: Sequence[Outline]) -> bool:
    """Detects some rows in other units, a sentinel such as -9999, or another column's values."""
    (low, high), values = _span(earlier), np.array(now.quantiles)
    sizes = np.abs([past.quantiles for past in earlier])
    room = _FAR_OUT * (high - low) or math.inf
    # A column with a narrow range leaves it by a mere trend.
    outside = (values < low - max(room, abs(low) / 2)) | (values > high + max(room, 2 * abs(high)))
    off_scale = np.abs(values) > _OFF_SCALE * sizes.max()
    if low >= 0 < values[0]:  # Values of either sign come as close to zero as they like.
        small = values < min(sizes.min() / _OFF_SCALE, low or math.inf)
        apart = values[~small].min(initial=np.inf) > _OFF_SCALE * values[small].max(initial=0)
        off_scale |= small & (apart or values[0] < sizes.min() / _OFF_SCALE**2)
    rows = max(outside.mean(), off_scale.mean() / 2) * now.nonzero
    return bool(rows >= max(_FAR_OUT_SHARE * now.present, _LEAST_VALUES / 2))


def _other_sign(now: Outline, earlier: Sequence[Outline]) -> bool:
    """Detects a negated column, or a new negative sentinel such as -1 for "unknown"."""
    (low, high), values = _span(earlier), now.quantiles
    has_sentinel = (
        now.span and now.span[0] == values[1] < 0 and len({v for v in values if v < 0}) == 1
    )
    # Temperatures cross zero by a little, but a negated column keeps its magnitude.
    middles = [abs(past.quantiles[10]) for past in earlier]
    mirrored = abs(values[10]) >= min(middles) / 1.5
    flipped = (low >= 0 > values[-1]) or (high <= 0 < values[0])
    return bool((low >= 0 and has_sentinel and values[0].is_integer()) or (flipped and mirrored))


def _span(earlier: Sequence[Outline]) -> tuple[float, float]:
    ends = [end for past in earlier for end in past.span or ()]
    return min(ends), max(ends)


def _spread(side: Outline) -> str:
    low, middle, high = (_number(side.quantiles[index]) for index in (0, 10, -1))
    return f"median {middle}, mostly {low} to {high}"


def figures(profile: NumberProfile) -> dict[str, object]:
    if not profile.present:
        return {}
    stats = profile.stats
    return {
        "mean": stats.mean,
        "std": stats.std_dev,
        "minimum": stats.min,
        "median": stats.median,
        "maximum": stats.max,
        "histogram": [bucket.sample_count for bucket in stats.histograms[0].buckets],
    }


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
