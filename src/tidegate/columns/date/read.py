"""Recognises and parses a column of dates, and infers its order of day and month."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.cells import Cells, first_result
from tidegate.columns.date import dates
from tidegate.columns.roles import VERSION_WORDS, ColumnSample, Role, all_match, matching, mostly
from tidegate.records.dataset import DateOrder
from tidegate.wording import quote, some

# MySQL writes the first for "no date". The others are dates, which databases use for "never".
_ZERO = r"^0+[-/.]0+[-/.]0+([T ][0:.]+)?$"
_END_OF_TIME = r"^(0001-01-01|1753-01-01|9999-12-31)"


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
    order = None if sample.dialect.date_order else dates.detect_order(present)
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
    """Tells versions from dates such as 1.2.24, which put the day first and so exceed 12."""
    distinct = sample.present.unique()
    if not all_match(distinct, r"^\d+\.\d+\.\d+$"):
        return False
    if sample.last_word in VERSION_WORDS:
        return True
    is_terse = all_match(distinct, r"^(0|[1-9]\d?)\.(0|[1-9]\d?)\.\d\d?$")
    return is_terse and not sample.dialect.date_order and dates.detect_order(distinct) != "dmy"


def infer_format(first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
    order, _ = first.setting("date_order")
    if not order and dates.needs_order(first.text):
        # The first file that proves an order decides it for those that do not.
        files = itertools.chain([first], others)
        order = next(filter(None, map(_detected_order, files)), None)
    return {"date_order": order, "missing": first.missing}


def parse(cells: Cells) -> tuple[pa.Array, pa.Array]:
    text = values.without_markers(cells.text, cells.missing)
    parsed = dates.parse(text, _order(cells, text))
    is_wrong = pc.and_(text.is_valid(), parsed.is_null())
    if cells.missing:
        # Compares days, since a database adds a time to 9999-12-31.
        listed = dates.parse(pa.array(cells.missing), cells.column.date_order).drop_null()
        parsed = values.only(parsed, pc.invert(pc.is_in(_days(parsed), value_set=_days(listed))))
    return parsed, is_wrong


def problem(value: str, cells: Cells) -> tuple[str, str]:
    if not (dates.read(value, "dmy") or dates.read(value, "mdy")):
        return f"{quote(value)} is not a date", "Write it like 2024-03-09"
    setting, key = cells.setting("date_order")
    than = f"{key} ({setting})" if setting else "the rest"
    cure = f"Correct it or {key}" if setting else "Correct it"
    return f"{quote(value)} has day and month in another order than {than}", cure


def _days(iso: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(iso, 0, len("2024-03-09"))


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
