"""Categories and classes in the data check: compared by the count of each value."""

import heapq
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0.schema_pb2 import Feature
from tensorflow_metadata.proto.v0.statistics_pb2 import FeatureNameStatistics
from tfx_bsl import sketches

from tidegate.columns import two_sample
from tidegate.columns.base import Faults
from tidegate.columns.profiles import COUNTED_VALUES, CategoryProfile, Outline
from tidegate.columns.two_sample import Difference, Outcome
from tidegate.columns.values import Floats, Values
from tidegate.wording import percent, quote, some

# A category's values are listed if they are this few, and must then cover this share of rows.
MAX_LISTED_VALUES, LISTED_SHARE = 100, 0.8
# Where counts are estimates, only values this common are compared.
_WELL_COUNTED_SHARE = 0.01
# The share of rows that signals a recoding: with known values respelt, and with unknown values.
_RESPELT, _RECODED = 0.02, 0.2
# Where new values come all the time, one large customer can bring this share of a day's rows.
_MANY_VALUES, _MOSTLY_NEW = 20, 0.6
_LEAST_ROWS = 10


class CategorySketch:
    """Counts values as TFDV does, for commands that do not run it."""

    def __init__(self) -> None:
        self._counts = sketches.MisraGriesSketch(COUNTED_VALUES)
        self._distinct = sketches.KmvSketch(2 * COUNTED_VALUES)

    def add(self, values: pa.Array) -> None:
        self._counts.AddValues(values)
        self._distinct.AddValues(values)

    def complete(self, feature: FeatureNameStatistics) -> None:
        stats = feature.string_stats
        stats.unique = self._distinct.Estimate()
        for each in self._counts.Estimate().to_pylist():
            stats.rank_histogram.buckets.add(label=each["values"], sample_count=each["counts"])


def expect(feature: Feature, profile: CategoryProfile) -> None:
    # The share of values seen once estimates the share of fresh rows that bring a new one.
    seen_once = sum(count == 1 for count in profile.counts.values())
    well_covered = seen_once + 1 <= 0.05 * profile.present
    if well_covered and profile.distinct <= MAX_LISTED_VALUES and not profile.identifier:
        feature.string_domain.value.extend(sorted(profile.counts))
        feature.distribution_constraints.min_domain_mass = LISTED_SHARE


def differences(
    old: CategoryProfile, new: CategoryProfile, is_label: bool = False
) -> Iterator[Difference]:
    """One test of all values together, and one of the value that moved most, however rare."""
    values = seen = sorted({*old.counts, *new.counts})
    if not (old.complete and new.complete):
        values = [v for v in seen if max(old.share(v), new.share(v)) >= _WELL_COUNTED_SHARE]
    if not values:
        return

    def distance(value: str) -> float:
        # A rare class that triples matters to a model; a rare category that triples does not.
        # The arcsine stretches small shares, and leaves a change near 50% as it is.
        was, now = (
            math.asin(s.share(value) ** 0.5) if is_label else s.share(value) for s in (old, new)
        )
        return min(abs(now - was), 1)

    first, *_ = furthest = heapq.nlargest(3, values, key=distance)
    before, after = (
        ", ".join(f"{quote(value)} {percent(side.share(value))}" for value in furthest)
        for side in (old, new)
    )
    alone = two_sample.fisher(old.count(first), old.present, new.count(first), new.present)
    p_value = min(1, alone.p_value * len(seen))
    yield Difference("values", before, after, Outcome(distance(first), p_value))

    # With a few examples of each class, two splits of one dataset hold different classes.
    if len(seen) <= 2 or (is_label and old.identifier):
        return
    if together := two_sample.chi_squared(
        _counts_with_rest(old, values), _counts_with_rest(new, values)
    ):
        yield Difference("values", before, after, together)


def breakage(now: Outline, earlier: Sequence[Outline], least: float = _RECODED) -> Faults:
    """New values are normal, unless they replace old ones, which suggests a recoding."""
    known, usual = (
        dict.fromkeys(v for past in earlier for v in past.shares),
        _usual_unseen_share(earlier),
    )
    new = {value: share for value, share in now.shares.items() if value not in known}
    spellings = {_normalised(value): value for value in reversed(known)}
    respelt = [value for value in new if _normalised(value) and _normalised(value) in spellings]
    if sum(map(new.__getitem__, respelt)) >= max(_RESPELT + usual, _LEAST_ROWS / now.present):
        old = [spellings[_normalised(value)] for value in respelt]
        yield "looks recoded", f"it has {some(respelt, 3)}, where it had {some(old, 3)}"

    share, last = sum(new.values()), earlier[-1].shares
    gone = [value for value in last if value not in now.shares]
    replaced = sum(last[value] for value in gone) >= share / 2
    side_by_side = len(new) >= max(2, len(last) / 2)
    many = share >= max(least, _RECODED + 2 * usual, _LEAST_ROWS / now.present)
    if many and (replaced or side_by_side):
        values = f"new values ({some(new, 3)}), where it had {some(gone if replaced else last, 3)}"
        yield "looks recoded", f"{share:.0%} of its rows have {values}"


def input_breakage(now: Outline, earlier: Sequence[Outline]) -> Faults:
    """Also reports unseen values: a run would learn them, but a trained model cannot use them."""
    known = {value for past in earlier for value in past.shares}
    least = _MOSTLY_NEW if len(known) >= _MANY_VALUES else _RECODED
    yield from breakage(now, earlier, least)
    new = [value for value in now.shares if value not in known]
    share = sum(now.shares[value] for value in new)
    if share >= max(least, _RECODED + 2 * _usual_unseen_share(earlier), _LEAST_ROWS / now.present):
        yield "has values that the model never saw", f"{some(new, 3)}, in {share:.0%} of its rows"


def gross_breakage(now: Outline, earlier: Sequence[Outline]) -> Faults:
    """A new season or campaign replaces a few values, but a recoding replaces most."""
    known = {value for past in earlier for value in past.shares}
    most = len(now.shares.keys() - known) >= max(2, len(known) / 2)
    return breakage(now, earlier, _MOSTLY_NEW if most else math.inf)


def usual_values(past: Outline, size: int, random: np.random.Generator) -> Values:
    values, shares = zip(*(past.shares or {"": 1}).items(), strict=True)
    return random.choice(np.array(values, object), size, p=np.divide(shares, sum(shares)))


def figures(profile: CategoryProfile) -> dict[str, object]:
    return {"distinct": profile.distinct, "top": list(profile.counts.items())[:10]}


def _usual_unseen_share(earlier: Sequence[Outline]) -> float:
    """The share of rows with unseen values that is normal for this column."""
    largest = max(earlier, key=lambda past: past.present)
    # As in Good-Turing: unlisted values, and those seen once, estimate the unseen share.
    shares = [1 - sum(s for s in largest.shares.values() if s * largest.present > 1.5)]
    known = set(earlier[0].shares)
    for past in earlier[1:]:
        shares.append(sum(s for value, s in past.shares.items() if value not in known))
        known |= past.shares.keys()
    return max(shares)


def _normalised(value: str) -> str:
    return "".join(filter(str.isalnum, value.casefold())).lstrip("0")


def _counts_with_rest(column: CategoryProfile, values: list[str]) -> Floats:
    """The count of each of these values, and then that of all others."""
    counts = [column.count(value) for value in values]
    return np.array([*counts, max(column.present - sum(counts), 0)], float)
