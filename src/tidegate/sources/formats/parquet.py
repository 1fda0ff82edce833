"""Parquet files."""

import datetime
import re
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Registers the extension types of pandas, which it otherwise does when it first writes one.
from pandas.core.arrays.arrow import extension_types
from pyarrow import parquet

from tidegate import files
from tidegate.columns import values
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.sources.formats.layout import Block, FileLayout, Span, column_names

_CELL_BYTES, _BUFFER_BYTES, _PROBED_ROWS = 4, 1 << 20, 64
_EPOCH = datetime.date(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (datetime.date.min - _EPOCH).days, (datetime.date.max - _EPOCH).days
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_MOST_TICKS = 2**63 - 2
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@contextmanager
def _open(path: str) -> Iterator[parquet.ParquetFile]:
    try:
        with files.open_read(path) as stream:
            # In nanoseconds, the year 9999 in one of Spark's timestamps would wrap round to 1816.
            yield parquet.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, coerce_int96_timestamp_unit="us"
            )
    except RuntimeError as error:
        if "py_extension_type" in str(error):
            raise InputError(
                f"{path}: a column has a pickled Python type, and reading it could run code. "
                "Write the table again with plain types."
            ) from None
        raise _unreadable(path, error) from None
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str, error: Exception) -> InputError:
    return InputError(
        f"{path}: cannot be read as Parquet ({error}).\nIf the file is whole, it has something "
        "newer than pyarrow 10, which TFX demands. Cast float16 columns to float32 and string_view "
        "to string, leave out DuckDB's `parquet_version v2`, or export it as CSV."
    )


def describe(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    with _open(path) as file:
        header = ["" if _PANDAS_INDEX.fullmatch(name) else name for name in file.schema_arrow.names]
    return FileLayout(path, *column_names(path, header))


def divide(layout: FileLayout, size: int) -> Iterator[Span]:
    with _open(layout.path) as file:
        start, row, rows, held = 0, 1, 0, 0
        for group in range(file.num_row_groups - 1):
            rows += file.metadata.row_group(group).num_rows
            held += file.metadata.row_group(group).total_byte_size
            if held >= size:
                yield Span(start, group + 1, row)
                start, row, held = group + 1, rows + 1, 0
        yield Span(start, None, row)


def read(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    row = span.line
    with _open(layout.path) as file:
        intervals = {each.path for each in file.schema if each.converted_type == "INTERVAL"}
        groups = range(file.num_row_groups)[span.start : span.stop]
        # A dictionary hides from the metadata how large the values are.
        probe = next(file.iter_batches(_PROBED_ROWS, groups, use_threads=False), None)
        least = max(_CELL_BYTES * len(layout.names), probe.nbytes // len(probe) if probe else 1)
        for group in groups:
            held = file.metadata.row_group(group)
            width = max(least, held.total_byte_size // max(1, held.num_rows))
            for batch in file.iter_batches(max(1, size // width), [group], use_threads=False):
                block = Block({}, np.arange(row, row + len(batch)))
                for name, field, column in zip(layout.names, batch.schema, batch, strict=True):
                    meant = _durations(column) if field.name in intervals else column
                    _add(block, name, _of_pandas(layout, name, meant))
                yield block
                row += len(batch)


def _durations(intervals: pa.Array) -> pa.Array:
    """Of Parquet's INTERVAL. A month is 30 days, as in DuckDB and PostgreSQL."""
    parts = (each and struct.unpack("<3i", each) for each in intervals.to_pylist())
    millis = [each and (30 * each[0] + each[1]) * _TICKS_A_DAY["ms"] + each[2] for each in parts]
    return pa.array(millis, pa.duration("ms"))


def _of_pandas(layout: FileLayout, name: str, column: pa.Array) -> pa.Array:
    """Periods and intervals as pandas writes them to CSV. Others are left as they are."""
    if isinstance(column.type, extension_types.ArrowIntervalType):
        closed, pairs = column.type.closed, column.storage.to_pylist()
        ends = ((each or {}).values() for each in pairs)
        texts = [str(pd.Interval(*e, closed)) if e and None not in e else None for e in ends]
        return pa.array(texts, pa.string())
    if not isinstance(column.type, extension_types.ArrowPeriodType):
        return column
    try:
        freq = pd.PeriodDtype(column.type.freq).freq
    except (TypeError, ValueError):
        raise InputError(
            f'{layout.path}, column "{name}": periods of "{column.type.freq}" cannot be read. '
            "Convert them with to_timestamp()."
        ) from None
    return values.each(column.storage, lambda n: str(pd.Period(ordinal=n, freq=freq)), pa.string())


def _add(block: Block, name: str, column: pa.Array) -> None:
    """DuckDB and PostgreSQL store an infinite date as the extreme of its integer."""
    block.columns[name] = column
    if pa.types.is_timestamp(column.type):
        ticks, a_day = column.view(pa.int64()), _TICKS_A_DAY[column.type.unit]
    elif column.type == pa.date32():
        ticks, a_day = column.view(pa.int32()).cast(pa.int64()), 1
    else:
        return
    is_late = pc.greater(ticks, min(_MOST_TICKS, (_LAST_DAY + 1) * a_day - 1))
    is_infinite = pc.or_(is_late, pc.less(ticks, max(-_MOST_TICKS, _FIRST_DAY * a_day)))
    if pc.any(is_infinite).as_py():
        block.typed[name] = values.only(column, pc.invert(is_infinite))
        word = pc.if_else(is_late, "infinity", "-infinity")
        block.columns[name] = pc.if_else(is_infinite, word, values.as_text(block.typed[name]))
