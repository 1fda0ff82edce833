"""Numbers: compared by their percentiles."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from tensorflow_metadata.proto.v0.schema_pb2 import FLOAT, INT, Feature

from tidegate.components.data_checks.column_types import Difference, beyond_usual, compare_shares
from tidegate.components.data_checks.history import Outline
from tidegate.components.statistics import two_sample
from tidegate.components.statistics.profiles import Numbers
from tidegate.components.statistics.two_sample import Percentiles
from tidegate.wording import percent

# The least change of scale to be taken for other units (a mile is 1.61 km), and one so large
# that it needs no change of spread to bear it out.
_OTHER_UNITS, _SURELY_OTHER_UNITS = math.log(1.5), math.log(3)
# How far beyond its earlier scales a column's must lie, once their range is widened by _SLACK.
_UNUSUAL, _SLACK = math.log(1.35), 0.5
# Values that lie _FAR_OUT times the whole earlier range outside it count in this share of the
# rows. Those _OFF_SCALE times larger or smaller than the earlier ones count in twice that share.
_FAR_OUT, _OFF_SCALE, _FAR_OUT_SHARE = 3, 5, 0.045
_MORE_ZEROS = 0.2
_LEAST_VALUES = 10
_IN_OTHER_UNITS = "looks to be in other units"


def expect(feature: Feature, profile: Numbers) -> None:
    """No range: a fresh sample may always reach further."""


def describes(feature: Feature) -> bool:
    return feature.type in (FLOAT, INT)


def exemption(profile: Numbers) -> str | None:
    return "identifier" if profile.identifier else None


def differences(old: Numbers, new: Numbers) -> Iterator[Difference]:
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


def breakage(now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    zeros = max(past.zeros / past.present for past in earlier)
    if zeros < 0.01 and now.zeros >= max(_MORE_ZEROS * now.present, _LEAST_VALUES):
        share = percent(now.zeros / now.present)
        yield "has filled with zeros", f"{share}, where it had at most {percent(zeros)}"
    measured = [past for past in earlier if past.quantiles and past.nonzero >= _LEAST_VALUES]
    if now.nonzero < _LEAST_VALUES or not measured:
        return
    last = max(measured[-3:], key=lambda past: past.present)
    evidence = f"{_spread(now)}, where it had {_spread(last)}"
    if _other_sign(now, measured):
        yield "has values of the other sign", evidence
    if _rescaled(now, measured):
        yield _IN_OTHER_UNITS, evidence
    if _far_out(now, measured):
        yield "has values far outside its range", evidence


def input_breakage(now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    found = breakage(now, earlier)
    return (fault for fault in found if fault[0] != _IN_OTHER_UNITS or not _is_part(now, earlier))


def _is_part(now: Outline, earlier: Sequence[Outline]) -> bool:
    """As a cold week is of a year: inside its range, and narrower than other units would be."""
    measured = [past for past in earlier if past.quantiles]
    low, high = _span(measured)
    width, *widths = (np.log(np.abs(side.quantiles)).std() for side in (now, *measured))
    return bool(low <= now.quantiles[1] <= now.quantiles[-2] <= high and width < 0.8 * max(widths))


def _rescaled(now: Outline, earlier: Sequence[Outline]) -> bool:
    """Other units multiply the values and their spread alike, and leave none of the old values."""
    if np.isin(now.quantiles, [past.quantiles for past in earlier]).mean() >= 0.5:
        return False
    logs = np.log(np.abs([side.quantiles for side in (now, *earlier)]))
    size, *sizes = logs.mean(axis=1)
    change, by_chance = beyond_usual(size, sizes, _SLACK), 4 * logs[0].std() / now.nonzero**0.5
    if abs(change) < max(_UNUSUAL, by_chance) or abs(size - np.median(sizes)) < _OTHER_UNITS:
        return False
    if abs(change) >= _SURELY_OTHER_UNITS:
        return True
    width, *widths = (side.quantiles[-2] - side.quantiles[1] for side in (now, *earlier))
    wider, narrower = (width, np.median(widths))[:: 1 if change > 0 else -1]
    return bool(wider > math.exp(_UNUSUAL) * narrower)


def _far_out(now: Outline, earlier: Sequence[Outline]) -> bool:
    """A part of the rows in other units, a stand-in such as -9999, or another column's values."""
    (low, high), values = _span(earlier), np.array(now.quantiles)
    sizes = np.abs([past.quantiles for past in earlier])
    room = _FAR_OUT * (high - low) or math.inf
    outside = (values < low - room) | (values > high + room)
    off_scale = np.abs(values) > _OFF_SCALE * sizes.max()
    if low >= 0:  # Values of either sign come as close to zero as they like.
        off_scale |= np.abs(values) < sizes.min() / _OFF_SCALE
    rows = max(outside.mean(), off_scale.mean() / 2) * now.nonzero
    return bool(rows >= max(_FAR_OUT_SHARE * now.present, _LEAST_VALUES / 2))


def _other_sign(now: Outline, earlier: Sequence[Outline]) -> bool:
    """In every row, or in one value that many rows share, such as -1 for "unknown"."""
    (low, high), values = _span(earlier), now.quantiles
    stand_in = now.span and now.span[0] == values[1] < 0 and len({v for v in values if v < 0}) == 1
    return bool(low >= 0 and (stand_in or values[-1] < 0)) or high <= 0 < values[0]


def _span(earlier: Sequence[Outline]) -> tuple[float, float]:
    ends = [end for past in earlier for end in past.span or ()]
    return min(ends), max(ends)


def _spread(side: Outline) -> str:
    low, middle, high = (_number(side.quantiles[index]) for index in (0, 10, -1))
    return f"median {middle}, mostly {low} to {high}"


def figures(profile: Numbers) -> dict[str, object]:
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
