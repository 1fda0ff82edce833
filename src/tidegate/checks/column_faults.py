"""Tells a broken column from one that has drifted. A broken one is unlike every split of every
recent run, in a way that no season or trend explains.

The eval split is checked on its own, because a split by date puts the newest rows there.
"""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from tidegate.checks import drift
from tidegate.checks.history import DataHistory, PastRun
from tidegate.checks.review import Problem, Review, Rules
from tidegate.columns import COLUMN_TYPES, two_sample
from tidegate.columns.base import ColumnType
from tidegate.columns.profiles import Outline
from tidegate.columns.two_sample import beyond_usual
from tidegate.records.dataset import Column, Dataset, Split
from tidegate.wording import percent, quote

_SIGNIFICANCE = 1e-4
# A column has gone empty if this share more is missing than its earlier range allows.
_MORE_MISSING = 0.2
# A constant column is a fault once it has this many times the rows that ever shared a value.
_PERIODS = 10
# In dated rows, values that are rarer than this may be absent from a whole split.
_RARE: Mapping[Split, float] = {"train": 0.1, "eval": 0.2}
_SWAPPED = 0.15
_NAMED_AS_CALENDAR = re.compile(
    r"(?i)(^|[\W_])(year|yr|quarter|season|month|week|day)([\W_]|$)|^(day|week)of"
)
_WHERE: Mapping[Split, str] = {"train": "", "eval": " in the eval split"}


def check(
    review: Review,
    dataset: Dataset,
    train: drift.Profiles,
    degraded: Container[Split],
    today: PastRun,
    history: DataHistory,
    rules: Rules,
) -> None:
    """`degraded` are the splits on which the served model scores much worse than usual."""
    already = {problem.column for problem in review.problems}
    for column in dataset.described_columns:
        name = column.name
        if name in already or not rules.drift.threshold(name):
            continue
        now = {split: today.splits[split][name] for split in _WHERE if split in today.splits}
        if name == dataset.weight:
            now.pop("eval", None)  # Metrics are unweighted.
        earlier = history.column(name)
        exempt = bool(drift.exemption(train[name], dataset, rules.drift))
        if not earlier and not rules.held_out_by_design:
            earlier = [now.pop("train")]
        # Class shares and a model's score can both change with sound data, as in a stormy week.
        degraded_here = degraded if name != dataset.label else ()
        fault = None
        if earlier:
            fault = _first_fault(column, now, earlier, exempt, degraded_here, bool(dataset.dates))
        elif dataset.dates and "eval" in now:
            fault = _in_newest_rows(column, today, exempt)
        if fault:
            review.problems.append(Problem(name, fault))


def input_fault(
    column: Column, now: Outline, earlier: Sequence[Outline], exempt: bool
) -> str | None:
    """For the input of `predict` or `monitor`."""
    breakage = _type_of(column).input_breakage
    return _sentence(column, _period_faults(column, breakage, now, earlier, exempt))


def _in_newest_rows(column: Column, today: PastRun, exempt: bool) -> str | None:
    """With no history, the older rows of today's data stand for one."""
    splits = {split: outlines[column.name] for split, outlines in today.splits.items()}
    breakage, earlier = _type_of(column).gross_breakage, [splits["train"]]
    middle = splits.get("validation")
    if middle and not any(_period_faults(column, breakage, middle, earlier, exempt)):
        earlier.append(middle)
    found = _period_faults(column, breakage, splits["eval"], earlier, exempt)
    return _sentence(column, found, _WHERE["eval"])


def _type_of(column: Column) -> ColumnType:
    return COLUMN_TYPES[column.type].checking(column)


def _sentence(column: Column, faults: Iterable[tuple[str, str]], where: str = "") -> str | None:
    for change, evidence in faults:
        return f"Column {quote(column.name)} {change}{where}: {evidence}."
    return None


def _period_faults(
    column: Column,
    breakage: Callable[[Outline, Sequence[Outline]], Iterator[tuple[str, str]]],
    now: Outline,
    earlier: Sequence[Outline],
    exempt: bool,
) -> Iterator[tuple[str, str]]:
    """The checks that are valid even if all rows are of one day or week."""
    largest = max(earlier, key=lambda past: past.rows)
    # A column that is mostly empty, such as gusts of wind, may be wholly so for a while.
    if 2 * largest.present >= largest.rows or 2 * now.rows >= largest.rows:
        yield from _emptied(now, earlier)
    if filled := _comparable(column.name, now, earlier, exempt):
        # A value that holds for a period, such as a week's price, was shared by its rows before.
        if now.present > _PERIODS * max(past.present - past.others for past in filled):
            yield from _constant("eval", now, filled)
        yield from breakage(now, filled)


def _first_fault(
    column: Column,
    today: Mapping[Split, Outline],
    earlier: Sequence[Outline],
    exempt: bool,
    degraded: Container[Split],
    dated: bool,
) -> str | None:
    """A column that is `exempt` may hold any values, so long as it holds some."""
    for split, now in today.items():
        found = list(_emptied(now, earlier))
        if filled := _comparable(column.name, now, earlier, exempt):
            # A flag such as a holiday's may be off for weeks.
            if (
                not dated
                or min(p.others / p.present for p in _of_similar_size(now, filled)) >= _RARE[split]
            ):
                found += _constant(split, now, filled)
            found += _type_of(column).breakage(now, filled)
            found += _swapped_values(now, filled) if split in degraded else ()
        if found:
            return _sentence(column, found, _WHERE[split])
    return None


def _comparable(name: str, now: Outline, earlier: Sequence[Outline], exempt: bool) -> list[Outline]:
    """The earlier outlines to compare the values with. Empty if any values are allowed."""
    filled = [past for past in earlier if past.present]
    return [] if exempt or not now.present or is_calendar(name, filled) else filled


def _of_similar_size(now: Outline, earlier: Sequence[Outline]) -> Sequence[Outline]:
    """A few days may well be all alike, and that says nothing of whole weeks."""
    return [past for past in earlier if 3 * past.rows >= now.rows] or earlier


def _emptied(now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    earlier = _of_similar_size(now, earlier)
    shares = [past.present / past.rows for past in earlier]
    least = earlier[shares.index(min(shares))]
    share = now.present / now.rows
    gone = not now.present and min(shares) >= max(shares) / 4
    if (gone or beyond_usual(share, shares, slack=2) <= -_MORE_MISSING) and _is_significant(
        least.present, least.rows, now.present, now.rows
    ):
        was = percent(1 - min(shares))
        change = "has lost many of its values" if now.present else "has lost all its values"
        yield change, f"{percent(1 - share)} missing, where it had at most {was}"


def _constant(split: Split, now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    earlier = _of_similar_size(now, earlier)
    shares = [past.others / past.present for past in earlier]
    least = earlier[shares.index(min(shares))]
    always_varied = min(shares) >= max(shares) / 2 or (split == "train" and min(shares) >= 0.1)
    # The few values of a sparse column may all stem from one event.
    if now.others or now.present < now.rows / 10:
        return
    if always_varied and _is_significant(least.others, least.present, 0, now.present):
        value = f"{now.span[0]:g}" if now.span and not now.shares else quote(next(iter(now.shares)))
        was = percent(1 - min(shares))
        yield "has become constant", f"always {value}, where no value had more than {was} of rows"


def _swapped_values(now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    """Swapped categories look like drift, except that the served model's score collapses."""
    for value, share in now.shares.items():
        shares = [past.shares.get(value, 0) for past in earlier]
        if min(shares) and abs(beyond_usual(share, shares, slack=1)) >= _SWAPPED:
            evidence = f"{quote(value)} has {percent(share)} of rows, not {percent(shares[-1])}"
            yield "looks recoded", f"{evidence}, and the served model has lost much of its skill"


def _is_significant(old: int, old_size: int, new: int, new_size: int) -> bool:
    return two_sample.fisher(old, old_size, new, new_size).p_value <= _SIGNIFICANCE


def is_calendar(name: str, earlier: Sequence[Outline]) -> bool:
    """A column such as the month is constant until it first changes, which is no fault."""
    if not _NAMED_AS_CALENDAR.search(name):
        return False
    # A measurement such as `hours_per_week` has more values, or zeros.
    return all(len(past.shares) <= 12 and _is_small_range(past) for past in earlier)


def _is_small_range(past: Outline) -> bool:
    if not past.span:
        return True
    low, high = past.span
    return high - low <= 30 and not past.zeros and all(q.is_integer() for q in past.quantiles)
