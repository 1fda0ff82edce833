"""Broken columns, as against moved ones: unlike every split of every recent run, in a way that
no season or trend explains.

The eval split is judged on its own, because a cut by date puts the newest rows there.
"""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence

from tidegate.components.data_checks import column_types, drift
from tidegate.components.data_checks.column_types import beyond_usual
from tidegate.components.data_checks.faults.labels import Sampled
from tidegate.components.data_checks.history import DataHistory, Outline, PastRun
from tidegate.components.data_checks.review import Problem, Review
from tidegate.components.data_checks.rules import Rules
from tidegate.components.statistics import two_sample
from tidegate.records.dataset import Column, Dataset, Split
from tidegate.wording import percent, quote

_CHANCE = 1e-4
_MORE_MISSING = 0.2
_EXCHANGED = 0.15
_NAMED_AS_CALENDAR = re.compile(
    r"(?i)(^|[\W_])(year|yr|quarter|season|month|week|day)([\W_]|$)|^(day|week)of"
)
_WHERE: Mapping[Split, str] = {"train": "", "eval": " in the eval split"}


def review(
    review: Review,
    dataset: Dataset,
    train: drift.Profiles,
    sampled: Sampled,
    today: PastRun,
    history: DataHistory,
    rules: Rules,
) -> None:
    already = {problem.column for problem in review.problems}
    fallen = [split for split in _WHERE if sampled.has_fallen(split, history, kept=2 / 3)]
    for column in dataset.described_columns:
        name = column.name
        if name in already or not rules.drift.threshold(name):
            continue
        now = {split: today.splits[split][name] for split in _WHERE if split in today.splits}
        if name == dataset.weight:
            now.pop("eval", None)  # Metrics are unweighted.
        earlier = history.column(name)
        if not earlier and not rules.held_out_by_design:
            earlier = [now.pop("train")]
        exempt = bool(drift.exemption(train[name], dataset, rules.drift))
        # The classes' shares and a model's skill do change together, in a stormy week.
        harmed = fallen if name != dataset.label else []
        if earlier and (fault := _first_fault(column, now, earlier, exempt, harmed)):
            review.problems.append(Problem(name, fault))


def input_fault(
    column: Column, now: Outline, earlier: Sequence[Outline], exempt: bool
) -> str | None:
    """Of rows that are to be scored."""
    breakage = column_types.of(column.type).input_breakage
    for change, evidence in _faults(column.name, breakage, "eval", now, earlier, exempt, False):
        return f"Column {quote(column.name)} {change}: {evidence}."
    return None


def _first_fault(
    column: Column,
    today: Mapping[Split, Outline],
    earlier: Sequence[Outline],
    exempt: bool,
    harmed: Container[Split],
) -> str | None:
    """A column that is `exempt` may hold any values, so long as it holds some."""
    breakage = column_types.of(column.type).breakage
    for split, now in today.items():
        found = _faults(column.name, breakage, split, now, earlier, exempt, split in harmed)
        for change, evidence in found:
            return f"Column {quote(column.name)} {change}{_WHERE[split]}: {evidence}."
    return None


def _faults(
    name: str,
    breakage: Callable[[Outline, Sequence[Outline]], Iterator[tuple[str, str]]],
    split: Split,
    now: Outline,
    earlier: Sequence[Outline],
    exempt: bool,
    harmed: bool,
) -> Iterator[tuple[str, str]]:
    # A few days may well be all alike, and that says nothing of whole weeks.
    alike = [past for past in earlier if 3 * past.rows >= now.rows] or earlier
    yield from _emptied(now, alike)
    filled = [past for past in earlier if past.present]
    if exempt or not (now.present and filled) or _is_calendar(name, filled):
        return
    yield from _constant(split, now, [past for past in alike if past.present] or filled)
    yield from breakage(now, filled)
    if harmed:
        yield from _exchanged(now, filled)


def _emptied(now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    shares = [past.present / past.rows for past in earlier]
    least = earlier[shares.index(min(shares))]
    share = now.present / now.rows
    gone = not now.present and min(shares) >= max(shares) / 4
    if (gone or beyond_usual(share, shares, slack=2) <= -_MORE_MISSING) and _beyond_chance(
        least.present, least.rows, now.present, now.rows
    ):
        was = percent(1 - min(shares))
        change = "has lost many of its values" if now.present else "has lost all its values"
        yield change, f"{percent(1 - share)} missing, where it had at most {was}"


def _constant(split: Split, now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    shares = [past.others / past.present for past in earlier]
    least = earlier[shares.index(min(shares))]
    always_varied = min(shares) >= max(shares) / 2 or (split == "train" and min(shares) >= 0.1)
    # The few values of a sparse column may all stem from one event.
    if now.others or now.present < now.rows / 10:
        return
    if always_varied and _beyond_chance(least.others, least.present, 0, now.present):
        value = f"{now.span[0]:g}" if now.span and not now.shares else quote(next(iter(now.shares)))
        was = percent(1 - min(shares))
        yield "has become constant", f"always {value}, where no value had more than {was} of rows"


def _exchanged(now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    """Values that have changed places look like any shift, but for the harm that they do."""
    for value, share in now.shares.items():
        shares = [past.shares.get(value, 0) for past in earlier]
        if min(shares) and abs(beyond_usual(share, shares, slack=1)) >= _EXCHANGED:
            evidence = f"{quote(value)} has {percent(share)} of rows, not {percent(shares[-1])}"
            yield "looks recoded", f"{evidence}, and the served model has lost much of its skill"


def _beyond_chance(old: int, old_size: int, new: int, new_size: int) -> bool:
    return two_sample.fisher(old, old_size, new, new_size).p_value <= _CHANCE


def _is_calendar(name: str, earlier: Sequence[Outline]) -> bool:
    """A month, or the like: before it first turns, no history shows that it will."""
    if not _NAMED_AS_CALENDAR.search(name):
        return False
    # A measurement such as `hours_per_week` has more values, or zeros.
    return all(len(past.shares) <= 12 and _even_steps(past) for past in earlier)


def _even_steps(past: Outline) -> bool:
    if not past.span:
        return True
    low, high = past.span
    return high - low <= 30 and not past.zeros and all(q.is_integer() for q in past.quantiles)
