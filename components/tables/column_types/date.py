"""Dates, with or without a time, which are stored as ISO 8601."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.date import dates
from tidegate.columns.roles import VERSION_WORDS, ColumnSample, Role, all_match, matching, mostly
from tidegate.columns.values import of_dates
from tidegate.components.tables.column_types import Cells
from tidegate.records.dataset import DateOrder
from tidegate.wording import quote, some

HAS_LEVELS, IS_TIME = False, True

# MySQL writes the first for "no date". The others are dates, which databases use for "never".
_ZERO = r"^0+[-/.]0+[-/.]0+([T ][0:.]+)?$"
_END_OF_TIME = r"^(0001-01-01|1753-01-01|9999-12-31)"

hashes = of_dates


def recognise(sample: ColumnSample) -> Role | None:
    if _are_versions(sample):
        return None
    zeros = matching(sample.present.unique(), _ZERO).to_pylist()
    present = values.without_markers(sample.present, zeros).drop_null()
    parsed = dates.parse_either_way(present)
    if not (role := mostly("date", present, parsed, may_be_levels=False)):
        return None
    settings: dict[str, Any] = {"missing": sorted(zeros)} if zeros else {}
    # Next week's dates may all fall before the 13th. Files that disagree each show their own.
    order = None if sample.dialect.date_order else dates.evidence(present)
    if order and dates.parse(present, order).null_count == parsed.null_count:
        settings["date_order"] = order
    warning = f"Took {some(zeros)} in {quote(sample.name)} to mean missing." if zeros else ""
    if ends := matching(parsed.unique(), _END_OF_TIME).to_pylist():
        warning += (
            f' {quote(sample.name)} has the date {some(ends)}. If that means "none", list it in '
            "the feature's `missing`, as the file spells it."
        )
    return dataclasses.replace(role, settings=settings, warning=warning.strip())


def _are_versions(sample: ColumnSample) -> bool:
    """Whoever writes dates as 1.2.24 puts the day first, so some of them begin with 13 or more."""
    distinct = sample.present.unique()
    if not all_match(distinct, r"^\d+\.\d+\.\d+$"):
        return False
    if sample.last_word in VERSION_WORDS:
        return True
    is_terse = all_match(distinct, r"^(0|[1-9]\d?)\.(0|[1-9]\d?)\.\d\d?$")
    return is_terse and not sample.dialect.date_order and dates.evidence(distinct) != "dmy"


def settled(first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
    order, _ = first.setting("date_order")
    if not order and dates.needs_order(first.text):
        # The first file that shows the order speaks for those that do not.
        files = itertools.chain([first], others)
        order = next(filter(None, (f.spelling.shown_date_order(f.name) for f in files)), None)
    return {"date_order": order, "missing": first.missing}


def read(cells: Cells) -> tuple[pa.Array, pa.Array]:
    text = values.without_markers(cells.text, cells.missing)
    parsed = dates.parse(text, _order(cells, text))
    is_wrong = pc.and_(text.is_valid(), parsed.is_null())
    if cells.missing:
        # By the day that it spells, since a database adds a time to 9999-12-31.
        listed = dates.parse(pa.array(cells.missing), cells.column.date_order).drop_null()
        parsed = values.only(parsed, pc.invert(pc.is_in(_days(parsed), value_set=_days(listed))))
    return parsed, is_wrong


def _days(iso: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(iso, 0, len("2024-03-09"))


def _order(cells: Cells, text: pa.Array) -> DateOrder | None:
    name, spelling, recorded = cells.name, cells.spelling, cells.column.date_order
    setting, _ = cells.setting("date_order")
    order = spelling.date_order(name, text, cells.lines, recorded, setting)
    if order is None or order == setting:
        return order
    if not spelling.shown_date_order(name):
        cells.notes.append(
            f'{spelling.layout.path}: no date in "{name}" shows the order of day and month, '
            f"so it is taken to be {order}, as in the training data."
        )
    elif cells.is_scored and recorded not in (None, order):
        # Alone, such a row would be read the model's way. It must not get another answer here.
        why = f"the training data was {recorded} while other dates of this file are {order}"
        spelling.refuse_ambiguous_dates(name, text, cells.lines, why)
    return order


def problem(value: str, cells: Cells) -> tuple[str, str]:
    if not (dates.read(value, "dmy") or dates.read(value, "mdy")):
        return f"{quote(value)} is not a date", "Write it like 2024-03-09"
    setting, key = cells.setting("date_order")
    than, cure = (
        (f"{key} ({setting})", f"Correct it or {key}") if setting else ("the rest", "Correct it")
    )
    return f"{quote(value)} has day and month in another order than {than}", cure
