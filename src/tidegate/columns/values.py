"""Operations on Arrow columns: missing markers, normalisation, hashing and type conversion."""

import unicodedata
import uuid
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
"""Null is 0. These decide each row's split, so a change to them moves rows between splits."""

_TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Up to here, a float holds every whole number.
EXACT = float(1 << 53)


def only(column: pa.Array, where: pa.Array) -> pa.Array:
    """Keeps the values where the mask is true, and makes the others null."""
    return pc.if_else(where, column, pa.scalar(None, column.type))


def each(text: pa.Array, convert: Callable[[Any], Any], result: pa.DataType) -> pa.Array:
    """Calls Python once for each distinct value. Nulls stay null."""
    coded = text.dictionary_encode()
    converted = [convert(value) for value in coded.dictionary.to_pylist()]
    return pa.array(converted, result).take(coded.indices)


def as_arrow(values: Values) -> pa.Array:
    """Numbers or text as a model is sent them, with null where one is missing."""
    if values.dtype != object:
        return pa.array(values, from_pandas=True)
    binary = pa.array(values, pa.binary())
    return each(binary, lambda value: value.decode(errors="replace") or None, pa.string())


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
    """Normalises to NFC: macOS stores é as e and an accent, and both forms are one value."""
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


# Columns from a source that has types, such as Parquet


def unwrapped(column: pa.Array) -> pa.Array:
    """Unwraps dictionary and extension arrays."""
    if isinstance(column, pa.ExtensionArray):
        return unwrapped(column.storage)
    return unwrapped(column.dictionary_decode()) if pa.types.is_dictionary(column.type) else column


def is_text(type_: pa.DataType) -> bool:
    return type_ in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), pa.null())


def is_time_span(type_: pa.DataType) -> bool:
    """A duration, or a time of day, which is the span since midnight."""
    return bool(pa.types.is_duration(type_) or pa.types.is_time(type_))


def as_numbers(column: pa.Array, text: pa.Array) -> pa.Array | None:
    """Float64, null where `text` is, with time spans in seconds. None for a non-numeric type."""
    type_ = column.type
    if type_ == pa.float32() or pa.types.is_decimal(type_):
        # A direct cast would make 0.10000000149 of 0.1, which is not the row that a CSV has.
        return text.cast(pa.float64())
    if pa.types.is_time(type_):
        column = column.cast(pa.time64("ns")).view(pa.duration("ns"))
    if pa.types.is_duration(column.type):
        ticks = column.view(pa.int64()).cast(pa.float64(), safe=False)
        column = pc.divide(ticks, _TICKS_A_SECOND[column.type.unit])
    if pa.types.is_integer(column.type) or column.type == pa.float64():
        return pc.if_else(text.is_valid(), column.cast(pa.float64(), safe=False), None)
    return None


def as_text(column: pa.Array) -> pa.Array:
    """The values as a CSV of the same table would have them, with "" for null."""
    if column.type == pa.binary(16):
        return _objects_as_text([value and uuid.UUID(bytes=value) for value in column.to_pylist()])
    try:
        text = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return _objects_as_text(column.to_pylist())
    if pa.types.is_floating(column.type):
        # One empty cell makes pandas store codes as floats, which Arrow spells 4.006381333931e+12.
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), EXACT))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        text = pc.if_else(pc.is_nan(column), "", pc.coalesce(whole.cast(pa.string()), text))
    return text.fill_null("")


def _objects_as_text(values: list[object]) -> pa.Array:
    return pa.array(map(to_string, values), pa.string())


def to_string(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)
