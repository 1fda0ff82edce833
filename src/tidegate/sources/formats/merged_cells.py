"""The rows of a sheet, with each merged value filling its range, and headers of several tiers."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from tidegate.sources.formats import header
from tidegate.sources.formats.header import Record


class _Range(NamedTuple):
    first_line: int
    last_line: int
    places: range
    """Among the cells of a row."""


def _ranges(sheet: Any) -> list[_Range]:
    left, right = sheet.start[1], sheet.end[1]
    return [
        _Range(top + 1, bottom + 1, range(first - left, min(last, right) - left + 1))
        for (top, first), (bottom, last) in sheet.merged_cell_ranges or ()
        if left <= first <= right
    ]


def rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """From the first row of the sheet, and the first column that has a value.

    A value that is alone in its row does not spread across it, since it is a title or a note.
    """
    if not sheet.start:
        return
    starting = collections.defaultdict(list)
    for each in _ranges(sheet):
        starting[each.first_line].append(each)
    filling: list[tuple[_Range, Any]] = []
    for line, row in enumerate(sheet.iter_rows(), 1):
        filling = [(each, value) for each, value in filling if line <= each.last_line]
        is_title = not filling and len(row) - row.count("") <= 1
        for each in starting.get(line, ()):
            if not (is_title and len(each.places) > 1):
                filling.append((each, row[each.places.start]))
        for each, value in filling:
            row[each.places.start : each.places.stop] = [value] * len(each.places)
        yield line, row


def with_one_header(records: list[Record], sheet: Any) -> list[Record]:
    """Joins the tiers of a header, so that `width` under `box` is `box width`."""
    ranges = [each for each in _ranges(sheet) if each.first_line <= records[-1].line]
    first = last = header.likely_header(records)
    while last + 1 < len(records) and _continues(records[last:], ranges):
        last += 1
    while first and _repeats(_joined(records[first : last + 1])):
        if not any(each.first_line == records[first - 1].line for each in ranges):
            break
        first -= 1
    names = _joined(records[first : last + 1])
    lowest = records[last].cells
    if all(lowest) and not _repeats(lowest) and not any(_spans(e, records[last]) for e in ranges):
        return records  # It is a whole header, under a title.
    for each in ranges:
        # A heading over columns that have none of their own.
        if each.first_line <= records[last].line <= each.last_line:
            for number, place in enumerate(each.places[1:], 2):
                names[place] += f" {number}" * bool(names[place])
    one = Record(records[first].line, records[last].next_line, names)
    return [*records[:first], one, *records[last + 1 :]]


def _spans(merged: _Range, record: Record) -> bool:
    """Whether the range reaches into the record from above, or lies across it."""
    is_wide = merged.first_line == record.line and len(merged.places) > 1
    return is_wide or merged.first_line < record.line <= merged.last_line


def _continues(records: list[Record], ranges: list[_Range]) -> bool:
    """Whether the second record is a lower tier of the header that the first is."""
    upper, lower, *below = records
    own = [each for each in ranges if each.first_line <= upper.line <= each.last_line]
    if any(each.last_line >= lower.line for each in own):
        return True
    grouped = {place for each in own if len(each.places) > 1 for place in each.places}
    is_elsewhere = any(cell for place, cell in enumerate(lower.cells) if place not in grouped)
    needs_upper = not is_elsewhere or _repeats(lower.cells)
    return bool(grouped) and needs_upper and not header.resembles_row(lower.cells, below)


def _joined(tiers: list[Record]) -> list[str]:
    columns = zip(*(tier.cells for tier in tiers), strict=True)
    return [" ".join(cell for cell, _ in itertools.groupby(filter(None, each))) for each in columns]


def _repeats(names: list[str]) -> bool:
    written = list(filter(None, names))
    return len(set(written)) < len(written)
