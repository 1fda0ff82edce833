"""Columns whose source knows their type: what they are as numbers, and how they are spelt."""

import uuid

import pyarrow as pa
import pyarrow.compute as pc

_TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Up to here, a float holds every whole number.
EXACT = float(1 << 53)


def plain(column: pa.Array) -> pa.Array:
    """Without the wrapping of a dictionary or an extension type."""
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    return plain(column.dictionary_decode()) if pa.types.is_dictionary(column.type) else column


def is_text(type_: pa.DataType) -> bool:
    return type_ in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), pa.null())


def is_time_span(type_: pa.DataType) -> bool:
    """A duration, or a time of day, which is the span since midnight."""
    return bool(pa.types.is_duration(type_) or pa.types.is_time(type_))


def as_numbers(column: pa.Array, text: pa.Array) -> pa.Array | None:
    """Float64, null where its `text` is, with time in seconds. None if it is no quantity."""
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
    """As a CSV of the same table has it, with "" for null."""
    if column.type == pa.binary(16):
        return _each([value and uuid.UUID(bytes=value) for value in column.to_pylist()])
    try:
        text = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return _each(column.to_pylist())
    if pa.types.is_floating(column.type):
        # One empty cell makes pandas store codes as floats, which Arrow spells 4.006381333931e+12.
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), EXACT))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        text = pc.if_else(pc.is_nan(column), "", pc.coalesce(whole.cast(pa.string()), text))
    return text.fill_null("")


def _each(values: list[object]) -> pa.Array:
    return pa.array(map(spell, values), pa.string())


def spell(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)
