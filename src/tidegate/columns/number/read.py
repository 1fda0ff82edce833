"""Parses a column of numbers, and works out its decimal mark."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import typed, values
from tidegate.columns.cells import LABEL_CURE, Cells, SourceFile, once_per_file
from tidegate.columns.number import numbers
from tidegate.spellings import MARKS, Mark, read_number
from tidegate.wording import quote

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_POINT: Mark = "."
_SET_DECIMAL = 'Set data.decimal to "." or ",", whichever is the decimal mark.'


def settle(first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
    file = first.file
    known = first.setting("decimal")[0] or _top_mark(file, first.name) or _file_mark(file)
    separator = file.layout.separator if known else None
    return {"decimal": known or ".", "separator": separator, "missing": first.missing}


def parse(cells: Cells) -> tuple[pa.Array, pa.Array]:
    text = values.without_markers(cells.text, cells.missing)
    parsed = None if cells.typed is None else typed.as_numbers(cells.typed, text)
    if parsed is None:
        parsed = _from_text(cells, text)
    elif parsed.null_count > text.null_count:
        # A workbook or JSON may hold some of a column's numbers as text.
        parsed = pc.coalesce(parsed, _from_text(cells, values.only(text, parsed.is_null())))
    fits = pc.less_equal(pc.abs(parsed), _FLOAT32_MAX).fill_null(False)
    is_wrong = pc.and_not(text.is_valid(), fits)
    if cells.missing:
        parsed = values.only(parsed, pc.invert(pc.is_in(parsed, value_set=_sentinels(cells))))
    return parsed, is_wrong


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


def _sentinels(cells: Cells) -> pa.Array:
    """They are missing by value too, since -999 is -999.0 once pandas has written it."""
    return numbers.parse_either_way(pa.array(cells.missing, pa.string())).drop_null()


def _is_missing(value: str, cells: Cells) -> bool:
    text = values.without_markers(pa.array([value]), cells.missing)
    return bool(text.null_count) or numbers.parse_either_way(text)[0] in list(_sentinels(cells))


def _from_text(cells: Cells, text: pa.Array) -> pa.Array:
    if (spans := numbers.seconds(text)) is not None:
        return spans
    if not cells.column.suffixes:
        return numbers.parse(text, _mark(cells, text))
    bare, factors = numbers.without_suffixes(text, cells.column.suffixes)
    return pc.multiply(numbers.parse(bare, _mark(cells, bare)), factors)


def likely_mark(file: SourceFile, name: str, text: pa.Array) -> Mark:
    """For hashing a column that no feature reads, where a wrong guess does no harm."""
    own = _top_mark(file, name) or numbers.evidence(text)
    return own or _file_mark(file) or file.data.decimal or _POINT


def _mark(cells: Cells, text: pa.Array) -> Mark:
    column, file = cells.column, cells.file
    setting: Mark | None = cells.setting("decimal")[0]
    if setting:
        return setting
    # A file with another separator comes from another program, which may have another mark.
    recorded = column.decimal if column.separator == file.layout.separator else None
    mark = _checked_mark(cells, text, recorded) if numbers.has_marks(text) else _POINT
    if cells.is_scored and column.decimal:
        # Alone, such a row would be read the other way. It must not get another answer here.
        why = f'only other values of this file say that its decimal mark is "{mark}"'
        if recorded not in (None, mark):
            _refuse_ambiguous(cells, text, why)
        elif recorded is None and mark == ",":
            _refuse_ambiguous(cells, values.only(text, _are_taken_for_points(file, text)), why)
    return mark


def _checked_mark(cells: Cells, text: pa.Array, last_resort: Mark | None) -> Mark:
    """The column's mark, unless these values need one that is unknown, or disprove a guess."""
    mark, is_assumed = _column_mark(cells.file, cells.name, last_resort)
    if mark is None:
        _refuse_ambiguous(cells, text, "nothing in the file settles it")
    elif is_assumed and numbers.evidence(text) not in (None, mark):
        unread = pc.and_(text.is_valid(), numbers.parse(text, mark).is_null())
        row = max(0, pc.index(unread, True).as_py())
        problem = (
            f'{quote(text[row].as_py())} has another decimal mark than "{mark}", which the rows '
            f"above were read with.\n{_SET_DECIMAL}"
        )
        raise cells.ambiguity(row, problem, "decimal")
    return mark or _POINT


@once_per_file
def _column_mark(file: SourceFile, name: str, last_resort: Mark | None) -> tuple[Mark | None, bool]:
    """One for the whole column, from the first block that needs it, and whether it is a guess."""
    for text in file.from_top(name):
        if shown := numbers.evidence(text):
            return shown, False
        if len(doubtful := text.filter(numbers.ambiguous(text))):
            usual = _POINT if pc.all(_are_taken_for_points(file, doubtful)).as_py() else None
            if assumed := _file_mark(file) or last_resort or usual:
                return assumed, True
    return None, False


@once_per_file
def _top_mark(file: SourceFile, name: str) -> Mark | None:
    return numbers.evidence(next(file.from_top(name)))


@once_per_file
def _file_mark(file: SourceFile) -> Mark | None:
    """The one that the tops of its numbers show, if they agree."""
    shown = {_top_mark(file, name) for name in file.number_columns} - {None}
    return shown.pop() if len(shown) == 1 else None


def _are_taken_for_points(file: SourceFile, text: pa.Array) -> pa.Array:
    """Which values have a decimal point, if nothing but the separator is there to tell.

    Commas between fields mean decimal points, and semicolons often mean decimal commas.
    """
    if file.layout.separator in ",;":
        return pa.repeat(file.layout.separator == ",", len(text))
    return pc.invert(pc.match_substring(text, ","))


def _refuse_ambiguous(cells: Cells, text: pa.Array, why: str) -> None:
    if (row := pc.index(numbers.ambiguous(text), True).as_py()) >= 0:
        value = text[row].as_py()
        readings = (read_number(value, mark) for mark in MARKS)
        if len(sizes := [f"{size:g}" for size in readings if size is not None]) == 2:
            problem = f"{quote(value)} could be {' or '.join(sizes)}, and {why}.\n{_SET_DECIMAL}"
            raise cells.ambiguity(row, problem, "decimal")
