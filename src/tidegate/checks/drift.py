"""Drift: which columns differ significantly, and by clearly more than they usually do."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from tidegate.checks.history import Limits
from tidegate.checks.review import Problem, Review, Rules
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.base import ColumnType
from tidegate.columns.category import check
from tidegate.columns.profiles import CategoryProfile, Profile
from tidegate.columns.two_sample import Difference, compare_shares
from tidegate.config import Drift
from tidegate.records.dataset import Column, Dataset
from tidegate.records.findings import SERVED, Aspect, ColumnFindings, Comparison, Shift
from tidegate.wording import first_lines, quote

Profiles = Mapping[str, Profile]
Pairs = Mapping[Comparison, tuple[Profiles, Profiles]]

# Marks a column in the schema file. Without it, every later run would need the flag again.
EVAL_DIFFERS = "accepted: eval differs from train"
_MOST_WARNINGS = 5


def measure(
    dataset: Dataset, pairs: Pairs, settings: Drift, usual: Limits
) -> dict[str, list[Shift]]:
    """For each column, one shift for each aspect of each pair of old and new data."""
    tests = [
        (name, comparison, threshold, test)
        for comparison, (old, new) in pairs.items()
        for name in new
        # Metrics are unweighted, so eval data may have other weights, or none.
        if (name, comparison) != (dataset.weight, "eval")
        if name in old and (threshold := settings.threshold(name))
        for test in differences(old[name], new[name], dataset, settings)
    ]
    shifts: dict[str, dict[tuple[Comparison, Aspect], Shift]] = {}
    for name, comparison, threshold, test in tests:
        p_value = min(1, test.outcome.p_value * len(tests))  # Bonferroni's correction
        if name not in settings.columns:
            threshold += round(usual.get((name, test.aspect), 0), 2)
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
        by_aspect = shifts.setdefault(name, {})
        other = by_aspect.get((comparison, test.aspect), shift)
        by_aspect[comparison, test.aspect] = max(shift, other, key=Shift.severity)
    return {name: list(by_aspect.values()) for name, by_aspect in shifts.items()}


def without_eval_alarms(shifts: Mapping[str, Sequence[Shift]]) -> dict[str, list[Shift]]:
    """Groups are held out at random, so train and eval differ only by chance. The tests take each
    row for a draw of its own, and would raise the same alarm at every run."""
    quiet = {"alarm": False}
    return {
        name: [s.model_copy(update=quiet) if s.comparison == "eval" else s for s in found]
        for name, found in shifts.items()
    }


def exemption(reference: Profile, dataset: Dataset, settings: Drift) -> str | None:
    """Why a column's values are not compared. Its missing values are, unless it is off."""
    if settings.threshold(reference.name) is None:
        return "switched off"
    if reference.name in settings.columns or reference.name == dataset.label:
        return None
    return _type_of(reference.name, dataset).exemption(reference)


def _sentence(shift: Shift, column: Profile) -> str:
    """`column` is the profile on the new side of the comparison."""
    if shift.comparison == "eval":
        change, old, new = "differs between train and eval", "in train", "in eval"
    else:
        change = "has shifted" if column.present else "has lost all its values"
        old, new = "for the version in service", "now"
    return (
        f"Column {quote(column.name)} {change}: {shift.old} {old}; {shift.new} {new} "
        f"(distance {shift.distance:.2f}, limit {shift.threshold:g})."
    )


def stop_on_shifts(
    review: Review,
    shifts: Mapping[str, Sequence[Shift]],
    pairs: Pairs,
    rules: Rules,
) -> None:
    """For `drift.shift: stop`. Each alarm is a problem, unless it is expected or accepted."""
    for feature in review.revised.feature:
        name, tags = feature.name, feature.annotation.tag
        alarms = [shift for shift in shifts.get(name, ()) if shift.alarm]
        tolerated = rules.held_out_by_design or EVAL_DIFFERS in tags
        for shift in alarms:
            old, new = (side[name] for side in pairs[shift.comparison])
            text, about_missing = _sentence(shift, new), shift.aspect == "missing"
            filled_in = about_missing and new.missing / new.rows < old.missing / old.rows
            if (shift.comparison == "eval" and tolerated) or (
                shift.comparison == SERVED and filled_in
            ):
                review.warnings.append(text)
                continue
            if about_missing and shift.comparison == SERVED:
                # The schema says the same, but cannot say what the share used to be.
                review.problems = [
                    problem
                    for problem in review.problems
                    if not (problem.about_missing and problem.column == name)
                ]
            review.problems.append(Problem(name, text, about_missing))
        eval_differs = any(shift.comparison == "eval" for shift in alarms)
        if eval_differs and not tolerated:
            tags.append(EVAL_DIFFERS)
        elif not eval_differs and EVAL_DIFFERS in tags:
            tags.remove(EVAL_DIFFERS)
            if not feature.annotation.ListFields():
                feature.ClearField("annotation")


def warn_of_shifts(review: Review, shifts: Mapping[str, Sequence[Shift]], pairs: Pairs) -> None:
    """One sentence for each column that has moved and is not broken, the furthest first."""
    broken = {problem.column for problem in review.problems}
    alarms = {
        name: max(
            found, key=lambda shift: (shift.alarm, shift.comparison == SERVED, shift.distance)
        )
        for name, found in shifts.items()
        if name not in broken and any(shift.alarm for shift in found)
    }
    ranked = sorted(alarms.items(), key=lambda alarm: alarm[1].distance, reverse=True)
    texts = (_sentence(shift, pairs[shift.comparison][1][name]) for name, shift in ranked)
    review.warnings += first_lines(texts, _MOST_WARNINGS, after=" that moved less; see the report")


def differences(
    old: Profile, new: Profile, dataset: Dataset, settings: Drift
) -> Iterator[Difference]:
    if old.missing or new.missing:
        yield compare_shares("missing", old.missing, old.rows, new.missing, new.rows)
    comparable = old.present and new.present and type(old) is type(new)
    if not comparable or exemption(old, dataset, settings):
        return
    if isinstance(old, CategoryProfile) and new.name == dataset.label:
        assert isinstance(new, CategoryProfile)
        yield from check.differences(old, new, is_label=True)
    else:
        yield from _type_of(new.name, dataset).differences(old, new)


def _type_of(name: str, dataset: Dataset) -> ColumnType:
    return COLUMN_TYPES[next(c.type for c in dataset.described_columns if c.name == name)]


def of_column(
    column: Column,
    profile: Profile,
    shifts: Mapping[str, Sequence[Shift]],
    stopped: Collection[str | None],
    dataset: Dataset,
    settings: Drift,
) -> ColumnFindings:
    roles = {dataset.label: "label", dataset.weight: "weight"}
    return ColumnFindings.model_validate(
        {
            "name": column.name,
            "type": column.type,
            "role": roles.get(column.name, "feature"),
            "rows": profile.rows,
            "missing": profile.missing,
            "exempt": exemption(profile, dataset, settings),
            "shifts": shifts.get(column.name, ()),
            "stopped": column.name in stopped,
            **COLUMN_TYPES[column.type].figures(profile),
        }
    )
