"""Hashes of rows that depend on what they say, not on how a file spells it.

A change to these functions moves rows between splits, so that the gate would compare a new
model with the one in service on rows which the latter was trained on. A test pins them.
"""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from tidegate.components.tables import names
from tidegate.components.tables.parsing import dates, numbers, values
from tidegate.components.tables.reader import Rows, Table

Hashes = npt.NDArray[np.uint64]


def of_rows(table: Table, rows: Rows) -> Hashes:
    """Covers every named column but the label, so that editing `features` moves no row.

    The order of columns does not count, and a missing value counts as no column at all.
    """
    types = {table.spelt[column.name]: column for column in table.request.columns}
    label = table.spelt.get(table.request.label or "")
    folded = pa.array(map(names.fold, rows.text), pa.string())
    salts = dict(zip(rows.text, _of_strings(folded), strict=True))
    total = np.zeros(len(rows.lines), np.uint64)
    for name, text in rows.text.items():
        if name == label or name in table.layout.unnamed:
            continue
        column = types.get(name)
        if column is not None and column.type == "number":
            hashes = _of_numbers(rows.typed[column.name])
        elif column is not None and column.type == "date":
            hashes = _of_dates(rows.typed[column.name])
        else:
            mark = table.spelling.likely_mark(name, text) or "."
            coded = text.dictionary_encode()
            distinct = values.without_markers(coded.dictionary, table.data.missing)
            hashes = of_text(distinct, mark)[coded.indices.to_numpy()]
        total += np.where(hashes == 0, hashes, hash_array(hashes ^ salts[name]))
    return total


def of_text(text: pa.Array, mark: numbers.Mark = ".") -> Hashes:
    """A value hashes as the number or date that it spells, if it does. Null is 0."""
    coded = text.dictionary_encode()
    distinct = values.composed(coded.dictionary)
    hashes = _of_spelt(distinct, mark)
    hashes |= _of_strings(pc.utf8_lower(values.only(distinct, pa.array(hashes == 0))))
    found: Hashes = np.append(hashes, np.uint64(0))[coded.indices.fill_null(-1).to_numpy()]
    return found


def _of_spelt(text: pa.Array, mark: numbers.Mark) -> Hashes:
    """Of the values that spell a number or a date, and 0 for the others."""
    has_digit = pc.match_substring_regex(text, "[0-9\uff10-\uff19]")
    if not pc.any(has_digit).as_py():
        return np.zeros(len(text), np.uint64)
    # Float64 would round neighbouring identifiers of this length to one number.
    is_long = pc.match_substring_regex(text, r"^\d{16,}$")
    as_numbers = numbers.parse(values.only(text, pc.and_not(has_digit, is_long)), mark)
    as_dates = dates.parse_either_way(values.only(text, as_numbers.is_null()))
    return _of_numbers(as_numbers) | _of_dates(as_dates)


def of_typed(column: pa.Array) -> Hashes:
    return _of_numbers(column) if pa.types.is_floating(column.type) else _of_strings(column)


def _of_numbers(column: pa.Array) -> Hashes:
    floats = column.to_numpy(zero_copy_only=False) + 0.0  # No negative zero.
    # Inverted, because 0.0 would hash to the 0 that stands for null.
    return np.where(np.isnan(floats), np.uint64(0), hash_array(~floats.view(np.uint64)))


def _of_dates(iso: pa.Array) -> Hashes:
    """Blind to a swap of day and month, which a column that no feature reads may leave open."""
    year, month, day, time = (
        pc.utf8_slice_codeunits(iso, *part) for part in ((0, 4), (5, 7), (8, 10), (10, 30))
    )
    low, high = (pick(month, day) for pick in (pc.min_element_wise, pc.max_element_wise))
    return _of_strings(pc.binary_join_element_wise(year, low, high, time, ""))


def _of_strings(text: pa.Array) -> Hashes:
    coded = text.dictionary_encode()
    hashes = hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    found: Hashes = np.append(hashes, np.uint64(0))[coded.indices.fill_null(-1).to_numpy()]
    return found
