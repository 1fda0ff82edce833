"""What every type of column needs done to its values: missing markers, tidying and hashing."""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from tidegate.records.dataset import MISSING_MARKERS
from tidegate.spellings import CATEGORY_REWRITES

Values = npt.NDArray[Any]
Floats = npt.NDArray[np.float64]
Hashes = npt.NDArray[np.uint64]
"""Null is 0. Rows are dealt to splits by these, so a change to them moves rows between splits."""


def only(column: pa.Array, where: pa.Array) -> pa.Array:
    """Null everywhere else."""
    return pc.if_else(where, column, pa.scalar(None, column.type))


def each(text: pa.Array, convert: Callable[[str], Any], result: pa.DataType) -> pa.Array:
    """Calls Python once for each distinct value. Nulls stay null."""
    coded = text.dictionary_encode()
    converted = [convert(value) for value in coded.dictionary.to_pylist()]
    return pa.array(converted, result).take(coded.indices)


def without_markers(
    text: pa.Array, also: Iterable[str] = (), keep: Collection[str] = ()
) -> pa.Array:
    """Null where the trimmed text says that a value is missing, unless it is one to `keep`."""
    markers = pa.array([*MISSING_MARKERS, *(marker.lower() for marker in also)])
    is_missing = pc.is_in(pc.ascii_lower(text), value_set=markers)
    if kept := list(filter(None, keep)):
        is_missing = pc.and_not(is_missing, pc.is_in(text, value_set=pa.array(kept)))
    return only(text, pc.invert(is_missing)) if pc.any(is_missing).as_py() else text


def composed(text: pa.Array) -> pa.Array:
    """macOS stores é as e and an accent; the two spellings are one value."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    return each(text, lambda value: unicodedata.normalize("NFC", value), pa.string())


def as_categories(text: pa.Array) -> pa.Array:
    text = composed(text)
    for pattern, replacement in CATEGORY_REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def are_country_codes(text: pa.Array) -> bool | None:
    """Whether NA means Namibia, or North America, here. None if no other value tells."""
    return pc.all(pc.match_substring_regex(without_markers(text).unique(), "^[A-Z]{2}$")).as_py()


def hash_numbers(column: pa.Array) -> Hashes:
    floats = column.to_numpy(zero_copy_only=False) + 0.0  # No negative zero.
    # Inverted, because 0.0 would hash to the 0 that stands for null.
    return np.where(np.isnan(floats), np.uint64(0), hash_array(~floats.view(np.uint64)))


def hash_strings(text: pa.Array) -> Hashes:
    coded = text.dictionary_encode()
    hashes = hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    found: Hashes = np.append(hashes, np.uint64(0))[coded.indices.fill_null(-1).to_numpy()]
    return found
