"""Drift: which columns differ, both beyond chance and by enough to matter."""

import dataclasses
import math
from collections.abc import Iterator, Mapping

import numpy as np

from tidegate.components import two_sample
from tidegate.components.findings import Aspect, Comparison, Shift, percent, quote
from tidegate.components.profiles import Numbers, Profile, Texts
from tidegate.components.two_sample import Outcome, Percentiles
from tidegate.config import Drift
from tidegate.dataset import Dataset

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
    values = sorted({*old.counts, *new.counts})
    candidates = len(values)
    before, after = (
        np.array([side.counts.get(value, 0) for value in values], float) for side in (old, new)
    )
    if not (old.complete and new.complete):
        common = np.maximum(before / old.present, after / new.present) >= _WELL_COUNTED_SHARE
        values = [value for value, keep in zip(values, common, strict=True) if keep]
        before, after = (
            np.minimum(before[common], old.present),
            np.minimum(after[common], new.present),
        )
    if not values:
        return
    # On this scale a step is as hard to come by at 1% as at 50%, where it is the plain difference.
    angles = np.abs(
        np.arcsin(np.sqrt(before / old.present)) - np.arcsin(np.sqrt(after / new.present))
    )
    gaps = np.abs(before / old.present - after / new.present)

    def described(order: list[int], outcome: Outcome) -> _Test:
        was, now = (
            ", ".join(f"{quote(values[i])} {percent(counts[i] / side.present)}" for i in order)
            for counts, side in ((before, old), (after, new))
        )
        return _Test("values", was, now, outcome)

    furthest = np.argsort(-(angles if is_label else gaps), kind="stable")[:3].tolist()
    first = furthest[0]
    one = two_sample.fisher(int(before[first]), old.present, int(after[first]), new.present)
    # A rare class that triples matters to a model; a rare category that triples does not.
    distance = min(1, angles[first]) if is_label else one.distance
    if new.distinct == 1 < old.distinct:
        distance = 1
    yield described(furthest, Outcome(float(distance), min(1, one.p_value * candidates)))

    others = max(old.present - before.sum(), 0), max(new.present - after.sum(), 0)
    together = two_sample.chi_squared(np.append(before, others[0]), np.append(after, others[1]))
    # With a few examples of each class, two cuts of one set hold different classes.
    if together and candidates > 2 and not (is_label and old.identifier):
        yield described(furthest, together)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= math.fabs(value) < 1e15 else f"{value:.4g}"
