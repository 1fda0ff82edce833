"""Recognises and parses a column of dates, and infers its spelling and its time zone."""

import dataclasses
import datetime
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import spellings
from tidegate.columns import values
from tidegate.columns.cells import Cells, first_result
from tidegate.columns.date import dates, zones
from tidegate.columns.roles import (
    FEW,
    VERSION_WORDS,
    ColumnSample,
    Role,
    all_match,
    matching,
    mostly,
)
from tidegate.records.dataset import FIRST_YEAR, NO_ZONE, OWN_CLOCKS, Column, DateOrder
from tidegate.spellings import DAY
from tidegate.wording import quote, some

# MySQL writes the first for "no date". The others are dates, which databases use for "never".
_ZERO = r"^0+[-/.]0+[-/.]0+([T ][0:.]+)?$"
_END_OF_TIME = r"^(0001-01-01|1753-01-01|9999-12-31)"

_TICKS = (1, 10**3, 10**6, 10**9)
_RECENT = (4.7e8, 2.8e9)
"""From 1985 to 2058, in seconds since 1970."""
_TIME_WORDS = {"at", "on", "time", "ts", "dt", "when", "created", "updated", "modified"}
_EPOCH_WORDS = {"date", "datetime", "timestamp", "epoch", "unix", "utc"}
_AMOUNT_WORDS = {"elapsed", "duration", "latency", "cpu", "total", "bytes", "size", "amount"}

_YEARS_AHEAD = 15
_BIRTH = re.compile(r"(?i)birth|born|\bdob\b|_dob|dob_")
_TO_COME = re.compile(r"(?i)expir|matur|due|until|(?<![a-z])end|valid|renew|retire")


def recognise(sample: ColumnSample) -> Role | None:
    distinct = sample.present.unique()
    if _are_versions(sample) or not len(dates.parse_either_way(distinct[:100]).drop_null()):
        return None
    zeros = matching(distinct, _ZERO).to_pylist()
    present = values.without_markers(sample.present, zeros).drop_null()
    parsed = dates.parse_either_way(present)
    if not (role := mostly("date", present, parsed, may_be_levels=False)):
        return None
    settings: dict[str, Any] = {}
    # Next week's dates may all fall before the 13th. Files that disagree each show their own.
    order = None if sample.dialect.date_order else dates.detect_order(present)
    if order and dates.parse(present, order).null_count == parsed.null_count:
        settings["date_order"] = order
    name, warning = quote(sample.name), ""
    if first_year := _first_year(sample.name, present):
        settings["first_year"] = first_year
    if ends := matching(parsed.unique(), _END_OF_TIME).to_pylist():
        warning += (
            f'{name} has the date {some(ends)}. If that means "none", list it in '
            "the feature's `missing`, as the file spells it. "
        )
    if _offset_kind(distinct) == "numeric" and not zones.fitting(_offsets(distinct)):
        warning += (
            f"{name} has times of several zones, which are read in UTC. To keep each one's own "
            f"clock, set the feature's `zone` to {OWN_CLOCKS}."
        )
    role = dataclasses.replace(role, settings=settings, warning=warning.strip())
    return role.with_missing(sample.name, zeros)


def are_numbered(sample: ColumnSample) -> bool:
    """Whether a column of numbers holds dates: 20240309, or a count since 1970."""
    distinct = sample.present.unique()
    if all_match(distinct, r"^(19|20)\d{6}(\d{4}|\d{6})?$"):
        return not dates.parse(distinct, None).null_count
    is_amount = not _AMOUNT_WORDS.isdisjoint(sample.words) or sample.words[-2:] == ["to", "date"]
    if is_amount or not (unit := epoch_of(distinct)):
        return False
    seconds = distinct.cast(pa.float64()).to_numpy() / unit
    is_early = 0 <= seconds.min() <= seconds.max() < _RECENT[0]
    # Spans of whole days would all be dates of the 1970s.
    if len(distinct) > FEW and not np.any(seconds % DAY) and not is_early:
        return True
    is_recent = np.mean((_RECENT[0] < seconds) & (seconds < _RECENT[1])) > 0.98
    is_named = sample.last_word in _TIME_WORDS or not _EPOCH_WORDS.isdisjoint(sample.words)
    # Milliseconds of whole seconds, and not amounts in round millions.
    is_ticking = unit > 1 and not np.any(seconds % 1) and np.any(seconds % 1000)
    return bool(is_recent and (is_named or is_ticking))


def epoch_of(text: pa.Array) -> int | None:
    """The ticks in a second, if all of these are counts since 1970."""
    if not all_match(text, spellings.EPOCH) or all_match(text, r"^(19|20)(\d{4}){1,3}\d\d$"):
        return None
    usual = np.median(abs(text.cast(pa.float64()).drop_null().to_numpy()))
    return next((unit for unit in _TICKS if _RECENT[1] / 50 < usual / unit < _RECENT[1]), None)


def _first_year(name: str, text: pa.Array) -> int | None:
    """Of the hundred that two digits stand for, if these dates are in the past and not to come."""
    this_year = datetime.date.today().year
    short = text.filter(pc.invert(pc.match_substring_regex(text, r"\d{4}")))
    if not len(iso := dates.parse_either_way(short.unique()).drop_null()):
        return None
    years, first = pc.utf8_slice_codeunits(iso, 0, 4).cast(pa.int64()).to_numpy(), this_year - 98
    is_far = years.max() > this_year + _YEARS_AHEAD and not _TO_COME.search(name)
    # The wrong century tears a run of years in two.
    is_whole = np.ptp((years - first) % 100) <= np.ptp(years)
    return first if (is_far and is_whole) or _BIRTH.search(name) else None


def _are_versions(sample: ColumnSample) -> bool:
    """Tells versions from dates such as 1.2.24, which put the day first and so exceed 12."""
    distinct = sample.present.unique()
    if not all_match(distinct, r"^\d+\.\d+\.\d+$"):
        return False
    if sample.last_word in VERSION_WORDS:
        return True
    is_terse = all_match(distinct, r"^(0|[1-9]\d?)\.(0|[1-9]\d?)\.\d\d?$")
    return is_terse and not sample.dialect.date_order and dates.detect_order(distinct) != "dmy"


def infer_format(first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
    for_order, for_zone = itertools.tee(itertools.chain([first], others))
    order, _ = first.setting("date_order")
    if not order and dates.needs_order(first.text):
        # The first file that proves an order decides it for those that do not.
        order = next(filter(None, map(_detected_order, for_order)), None)
    text, column = values.without_markers(first.text, first.missing), first.column
    found = {"date_order": order, "missing": first.missing, "epoch": epoch_of(text.drop_null())}
    if column.first_year == FIRST_YEAR:
        found["first_year"] = _first_year(first.name, text) or FIRST_YEAR
    return found | {"zone": column.zone or ("UTC" if found["epoch"] else _zone(first, for_zone))}


def _zone(first: Cells, files: Iterator[Cells]) -> str:
    if first.typed is not None and (named := getattr(first.typed.type, "tz", None)):
        return str(named)
    kind = first_result(first.file, first.name, _offset_kind)
    if kind != "numeric":
        return kind or NO_ZONE
    # All of the data is read, since its start may not reach a change of the clocks.
    blocks = (block for each in files for block in each.file.column_blocks(each.name))
    return zones.fitting({pair for block in blocks for pair in _offsets(block)}) or "UTC"


def _offset_kind(text: pa.Array) -> str | None:
    """UTC, "numeric" or `NO_ZONE`. None if there are no dates."""
    some_of = text.unique()[:1000]
    _, offset = dates.clocks(some_of, "dmy")
    if np.isnan(offset).all():
        return NO_ZONE if len(matching(some_of, r"\d")) else None
    return "UTC" if all_match(matching(some_of, ":"), "(?i)(z|utc)$") else "numeric"


def _offsets(text: pa.Array) -> set[tuple[int, int]]:
    return zones.daily(*dates.clocks(text, dates.detect_order(text)))


def parse(cells: Cells) -> tuple[pa.Array, pa.Array]:
    text = values.without_markers(cells.text, cells.missing)
    parsed = dates.parse(text, order := _order(cells, text), cells.column)
    is_wrong = pc.and_(text.is_valid(), parsed.is_null())
    if listed := dates.listed_days(cells.column, cells.missing):
        # Compares days, since a database adds a time to 9999-12-31.
        is_kept = ~np.isin(dates.clocks(text, order, cells.column)[0] // DAY, listed)
        parsed, is_wrong = values.only(parsed, is_kept), pc.and_(is_wrong, is_kept)
    return parsed, is_wrong


def problem(value: str, cells: Cells) -> tuple[str, str]:
    if not (iso := dates.parse_either_way(pa.array([value]))[0].as_py()):
        return f"{quote(value)} is not a date", f"Write it like 2024-03-09{cells.if_missing(value)}"
    if cells.column.zone == NO_ZONE and not dates.read(iso, None, cells.column):
        return (
            f"{quote(value)} has an offset from UTC, and the first times trained on have none",
            f"Leave the offset out, or train with their zone in features.{cells.column.name}.zone",
        )
    setting, key = cells.setting("date_order")
    than = f"{key} ({setting})" if setting else "the rest"
    cure = f"Correct it or {key}" if setting else "Correct it"
    return f"{quote(value)} has day and month in another order than {than}", cure


def hashes(parsed: pa.Array, text: pa.Array, column: Column) -> values.Hashes:
    return dates.hash_dates(values.only(text, parsed.is_valid()), column.date_order)


def _order(cells: Cells, text: pa.Array) -> DateOrder | None:
    """The configured order, or else the file's, or else the training data's."""

    def applies(order: DateOrder | None) -> bool:
        # A year that comes first says nothing of 3/9/2024.
        return order is not None and (order != "ymd" or dates.has_short_years(text))

    if not dates.needs_order(text):
        return None
    setting: DateOrder | None = cells.setting("date_order")[0]
    if applies(setting):
        return setting
    detected, recorded = _detected_order(cells), cells.column.date_order
    if not applies(order := detected or recorded):
        _refuse_ambiguous(cells, text, "no date in the column settles it")
        return None
    if not detected:
        cells.notes.append(
            f'{cells.file.layout.path}: no date in "{cells.name}" shows the order of day and '
            f"month, so it is taken to be {order}, as in the training data."
        )
    elif cells.is_scored and recorded not in (None, order):
        # Scored alone, such a row would be read in the training order. Both must agree.
        why = f"the training data was {recorded} while other dates of this file are {order}"
        _refuse_ambiguous(cells, text, why)
    return order


def _detected_order(cells: Cells) -> DateOrder | None:
    return first_result(cells.file, cells.name, dates.detect_order)


def _refuse_ambiguous(cells: Cells, text: pa.Array, why: str) -> None:
    ambiguous = pc.not_equal(dates.parse(text, "dmy"), dates.parse(text, "mdy"))
    if (row := pc.index(ambiguous, True).as_py()) >= 0:
        value = text[row].as_py()
        problem = (
            f"{quote(value)} could be {dates.read(value, 'dmy')} or {dates.read(value, 'mdy')}, "
            f"and {why}.\nSet data.date_order to dmy (day first) or mdy (month first)."
        )
        raise cells.ambiguity(row, problem, "date_order")
