"""Drift: which columns differ, both beyond chance and by enough to matter."""

import dataclasses
import heapq
import math
from collections.abc import Iterator, Mapping

import numpy as np

from tidegate.components.statistics import two_sample
from tidegate.components.statistics.histograms import Floats
from tidegate.components.statistics.profiles import Numbers, Profile, Texts
from tidegate.components.statistics.two_sample import Outcome, Percentiles
from tidegate.config import Drift
from tidegate.records.dataset import Dataset
from tidegate.records.findings import Aspect, Comparison, Shift, percent, quote

Profiles = Mapping[str, Profile]

# Where counts are estimates, only values this common are compared.
_WELL_COUNTED_SHARE = 0.01


@dataclasses.dataclass(frozen=True)
class _Test:
    aspect: Aspect
    old: str
    new: str
    outcome: Outcome


def measure(
    dataset: Dataset, pairs: Mapping[Comparison, tuple[Profiles, Profiles]], settings: Drift
) -> dict[str, list[Shift]]:
    """For each column, one shift for each aspect of each pair of old and new data."""
    tests = [
        (name, comparison, threshold, test)
        for comparison, (old, new) in pairs.items()
        for name in new
        # Metrics are unweighted, so eval data may have other weights, or none.
        if (name, comparison) != (dataset.weight, "eval")
        if name in old and (threshold := settings.threshold(name))
        for test in _tests(old[name], new[name], dataset, settings)
    ]
    shifts: dict[str, dict[tuple[Comparison, Aspect], Shift]] = {}
    for name, comparison, threshold, test in tests:
        p_value = min(1, test.outcome.p_value * len(tests))  # Bonferroni's correction
        shift = Shift(
            comparison=comparison,
            aspect=test.aspect,
            old=test.old,
            new=test.new,
            distance=test.outcome.distance,
            threshold=threshold,
            p_value=p_value,
            alarm=p_value <= settings.significance and test.outcome.distance >= threshold,
        )
        kept = shifts.setdefault(name, {})
        rival = kept.get((comparison, test.aspect), shift)
        kept[comparison, test.aspect] = max(shift, rival, key=Shift.gravity)
    return {name: list(kept.values()) for name, kept in shifts.items()}


def exemption(reference: Profile, dataset: Dataset, settings: Drift) -> str | None:
    """Why a column's values are not compared. Its missing values are, unless it is off."""
    if settings.threshold(reference.name) is None:
        return "switched off"
    if reference.name in settings.columns or reference.name == dataset.label:
        return None
    if any(column.name == reference.name and column.type == "date" for column in dataset.columns):
        return "date"
    return "identifier" if reference.identifier else None


def sentence(shift: Shift, column: Profile) -> str:
    """Takes the column as it is on the new side of the comparison."""
    if shift.comparison == "eval":
        change, old, new = "differs between train and eval", "in train", "in eval"
    else:
        change = "has shifted" if column.present else "has lost all its values"
        old, new = "for the version in service", "now"
    return (
        f"Column {quote(column.name)} {change}: {shift.old} {old}; {shift.new} {new} "
        f"(distance {shift.distance:.2f}, limit {shift.threshold:g})."
    )


def _tests(old: Profile, new: Profile, dataset: Dataset, settings: Drift) -> Iterator[_Test]:
    if old.missing or new.missing:
        yield _test_share("missing", old.missing, old.rows, new.missing, new.rows)
    if not (old.present and new.present) or exemption(old, dataset, settings):
        return
    if isinstance(old, Numbers) and isinstance(new, Numbers):
        yield from _test_numbers(old, new)
    elif isinstance(old, Texts) and isinstance(new, Texts):
        yield from _test_texts(old, new, is_label=old.name == dataset.label)


def _test_share(aspect: Aspect, old: int, old_size: int, new: int, new_size: int) -> _Test:
    outcome = two_sample.fisher(old, old_size, new, new_size)
    if (old == old_size) != (new == new_size):
        # However few the other values were, losing them all leaves a model nothing to read.
        outcome = outcome._replace(distance=1)
    before, after = percent(old / old_size), percent(new / new_size)
    return _Test(aspect, f"{before} {aspect}", f"{after} {aspect}", outcome)


def _test_numbers(old: Numbers, new: Numbers) -> Iterator[_Test]:
    """Zeros are tested apart, or they would hide any change in a column that is mostly zeros."""
    zeros = old.stats.num_zeros, new.stats.num_zeros
    if any(zeros):
        yield _test_share("zeros", zeros[0], old.present, zeros[1], new.present)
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
    test = _Test("values", spread(before), spread(after), outcome)
    yield test
    if (p_value := two_sample.rescaled(before, after)) is not None:
        yield dataclasses.replace(test, outcome=outcome._replace(p_value=p_value))


def _test_texts(old: Texts, new: Texts, is_label: bool) -> Iterator[_Test]:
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
    size = 1 if new.distinct == 1 < old.distinct else distance(first)
    yield _Test("values", before, after, Outcome(size, min(1, alone.p_value * len(seen))))

    # With a few examples of each class, two cuts of one set hold different classes.
    if len(seen) <= 2 or (is_label and old.identifier):
        return
    if together := two_sample.chi_squared(_tally(old, values), _tally(new, values)):
        yield _Test("values", before, after, together)


def _tally(column: Texts, values: list[str]) -> Floats:
    """The count of each of these values, and then that of all others."""
    counts = [column.count(value) for value in values]
    return np.array([*counts, max(column.present - sum(counts), 0)], float)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
