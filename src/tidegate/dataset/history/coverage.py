"""Whether a table of events reaches as far as the rows that are made from it.

An export that stopped last week is valid in every cell. It only makes every entity look idle.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import numpy.typing as npt

from tidegate.config.aggregates import ALL, in_words
from tidegate.config.data import seconds_in
from tidegate.config.related import Related
from tidegate.dataset.history.partitions import TableSummary
from tidegate.dataset.splits import format_date
from tidegate.spellings import DAY
from tidegate.wording import count

_WEEKS_COMPARED, _LEAST_WEEKS = 26, 4
# Fewer events in a week vary too much by chance.
_LEAST_A_WEEK = 50
_OF_THE_MEDIAN, _OF_THE_LOWEST = 0.25, 0.5
_LEAST_HOLE_DAYS = 7
_ENOUGH_OF_A_WINDOW = 0.95


def problem(name: str, table: Related, log: TableSummary, newest: int) -> str | None:
    """`newest` is the time of the newest row."""
    needed = (newest - seconds_in(table.delay or "0d")) // DAY
    days = np.array(sorted(day for day in log.days if day < needed), np.int64)
    if not len(days):
        return None
    silent, setting = needed - days[-1] - 1, f"related.{name}.max_silence"
    if table.max_silence:
        allowed, why = seconds_in(table.max_silence) / DAY, f"{setting} is {table.max_silence}"
    else:
        longest = int(np.diff(days).max(initial=1)) - 1
        allowed, why = 2 * longest + 1, f"its longest pause before was {count(longest, 'day')}"
    # A table with a later event is up to date, however long this pause was.
    if silent > allowed and log.last < needed * DAY:
        return (
            f"The table {name} looks stale: its last event is of {format_date(log.last)}, the rows "
            f"need it up to {format_date(needed * DAY)}, and {why}. Export it again, or allow the "
            f"pause in {setting}."
        )
    return None if table.max_silence else _thin_end(name, log, days, needed, setting)


def _thin_end(
    name: str, log: TableSummary, days: npt.NDArray[np.int64], needed: int, setting: str
) -> str | None:
    ago = (needed - 1 - days) // 7
    # The oldest week is likely to be only a part of one.
    last, *weeks = np.bincount(ago, [log.days[day] for day in days])[:-1].tolist() or [0]
    earlier = [week for week in weeks if week][:_WEEKS_COMPARED]
    if len(earlier) < _LEAST_WEEKS or (usual := np.median(earlier)) < _LEAST_A_WEEK:
        return None
    # Weeks that have dwindled up to the end are part of the fault, not of what is usual.
    sound = next(place for place, week in enumerate(earlier) if week >= _OF_THE_MEDIAN * usual)
    if last >= min(_OF_THE_MEDIAN * usual, _OF_THE_LOWEST * min(earlier[sound:])):
        return None
    return (
        f"The table {name} looks cut short: the week before {format_date(needed * DAY)} has "
        f"{count(int(last), 'event')}, where {usual:,.0f} is usual. Export it again, correct any "
        f"times that are too late, or set {setting} if such weeks are normal."
    )


def late_start(name: str, windows: Iterable[str], log: TableSummary, newest: int) -> Iterator[str]:
    """Warns of an input that begins inside a window, as one of only the newest events does."""
    timed = (window for window in windows if window != ALL and not window.isdigit())
    longest = max(timed, key=seconds_in, default=None)
    # An export of just enough days has its first event a little after they begin.
    if longest and log.first > newest - _ENOUGH_OF_A_WINDOW * seconds_in(longest):
        yield (
            f"The table {name} begins on {format_date(log.first // DAY * DAY)}, and the model "
            f"looks back {in_words(longest)} from {format_date(newest)}. If there are older "
            "events, give the whole log: without them, entities look less active than they are."
        )


def holes(name: str, log: TableSummary) -> Iterator[str]:
    """Warns of a pause in a busy table that is far longer than any other."""
    days = np.array(sorted(log.days), np.int64)
    pauses = np.append(np.diff(days) - 1, [0, 0])
    second, longest = np.sort(pauses)[-2:]
    is_busy = 7 * np.median(list(log.days.values()) or 0) >= _LEAST_A_WEEK
    if is_busy and longest >= max(_LEAST_HOLE_DAYS, 3 * second):
        start = format_date(int(days[pauses.argmax()] + 1) * DAY)
        yield (
            f"The table {name} has no events for {count(int(longest), 'day')} from {start}. "
            "If they are missing, so is a part of every count and label around that time."
        )
