"""Numbers, which are stored as floats."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import typed, values
from tidegate.columns.number import digits, numbers
from tidegate.columns.values import of_numbers
from tidegate.components.tables.column_types import LABEL_CURE, Cells
from tidegate.spellings import MARKS, Mark, read_number
from tidegate.wording import quote

HAS_LEVELS, IS_TIME = False, False

_FLOAT32_MAX = float(np.finfo(np.float32).max)

recognise = digits.role_of
hashes = of_numbers


def settled(first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
    known = first.setting("decimal")[0] or first.spelling.shown_mark(first.name)
    separator = first.spelling.layout.separator if known else None
    return {"decimal": known or ".", "separator": separator, "missing": first.missing}


def read(cells: Cells) -> tuple[pa.Array, pa.Array]:
    text = values.without_markers(cells.text, cells.missing)
    parsed = None if cells.typed is None else typed.as_numbers(cells.typed, text)
    if parsed is None:
        parsed = _parse(cells, text)
    elif parsed.null_count > text.null_count:
        # A workbook or JSON may hold some of a column's numbers as text.
        parsed = pc.coalesce(parsed, _parse(cells, values.only(text, parsed.is_null())))
    fits = pc.less_equal(pc.abs(parsed), _FLOAT32_MAX).fill_null(False)
    is_wrong = pc.and_not(text.is_valid(), fits)
    if cells.missing:
        parsed = values.only(parsed, pc.invert(pc.is_in(parsed, value_set=_sentinels(cells))))
    return parsed, is_wrong


def _sentinels(cells: Cells) -> pa.Array:
    """They are missing by value too, since -999 is -999.0 once pandas has written it."""
    return numbers.parse_either_way(pa.array(cells.missing, pa.string())).drop_null()


def _is_missing(value: str, cells: Cells) -> bool:
    text = values.without_markers(pa.array([value]), cells.missing)
    return bool(text.null_count) or numbers.parse_either_way(text)[0] in list(_sentinels(cells))


def _parse(cells: Cells, text: pa.Array) -> pa.Array:
    if (spans := numbers.seconds(text)) is not None:
        return spans
    if not cells.column.suffixes:
        return numbers.parse(text, _mark(cells, text))
    bare, factors = numbers.without_suffixes(text, cells.column.suffixes)
    return pc.multiply(numbers.parse(bare, _mark(cells, bare)), factors)


def _mark(cells: Cells, text: pa.Array) -> Mark:
    column, spelling = cells.column, cells.spelling
    setting: Mark | None = cells.setting("decimal")[0]
    if setting:
        return setting
    # A file with another separator comes from another program, which may have another mark.
    recorded = column.decimal if column.separator == spelling.layout.separator else None
    mark = spelling.decimal_mark(cells.name, text, cells.lines, recorded)
    if cells.is_scored and column.decimal:
        # Alone, such a row would be read the other way. It must not get another answer here.
        why = f'only other values of this file say that its decimal mark is "{mark}"'
        if recorded not in (None, mark):
            spelling.refuse_ambiguous_numbers(cells.name, text, cells.lines, why)
        elif recorded is None and mark == ",":
            usual = values.only(text, spelling.are_taken_for_points(text))
            spelling.refuse_ambiguous_numbers(cells.name, usual, cells.lines, why)
    return mark


def problem(value: str, cells: Cells) -> tuple[str, str]:
    shown = quote(value)
    if cells.is_label and _is_missing(value, cells):
        return f"the label is missing{f' ({shown})' * bool(value)}", LABEL_CURE
    readings = [size for mark in MARKS if (size := read_number(value, mark)) is not None]
    if value.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return f"{shown} is infinite", "Give a finite number or leave it empty"
    if readings and abs(readings[0]) > _FLOAT32_MAX:
        return f"{shown} is too large for a model, whose limit is 3.4e38", "Rescale the column"
    setting, key = cells.setting("decimal")
    if readings and setting:
        return f'{shown} has another decimal mark than {key} ("{setting}")', f"Correct it or {key}"
    if readings:
        return f"{shown} has another decimal mark than the rest of the column", "Correct it"
    return f"{shown} is not a number", "Correct it (if it means missing, list it in data.missing)"
