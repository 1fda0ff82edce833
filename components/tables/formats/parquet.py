"""Parquet files as text columns, so that they take the same path as any other table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from tidegate import files
from tidegate.components.tables.formats.text import Span
from tidegate.errors import InputError

_BATCH_CELLS = 1 << 20
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@contextmanager
def _open(path: str) -> Iterator[Any]:
    from pyarrow import parquet  # Slow to import, and most tables are text.

    try:
        with files.open_read(path) as stream:
            yield parquet.ParquetFile(stream)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error}). Write it again.") from None


def column_names(path: str) -> list[str]:
    with _open(path) as file:
        return ["" if _PANDAS_INDEX.fullmatch(name) else name for name in file.schema_arrow.names]


def spans(path: str, size: int) -> Iterator[Span]:
    """Runs of row groups that hold about `size` bytes each."""
    with _open(path) as file:
        start, row, rows, held = 0, 1, 0, 0
        for group in range(file.num_row_groups - 1):
            rows += file.metadata.row_group(group).num_rows
            held += file.metadata.row_group(group).total_byte_size
            if held >= size:
                yield Span(start, group + 1, row)
                start, row, held = group + 1, rows + 1, 0
        yield Span(start, None, row)


def batches(path: str, span: Span) -> Iterator[list[pa.Array]]:
    with _open(path) as file:
        rows = max(1, _BATCH_CELLS // max(1, len(file.schema_arrow)))
        for group in range(file.num_row_groups)[span.start : span.stop]:
            for batch in file.iter_batches(rows, [group], use_threads=False):
                yield [_as_text(column).fill_null("") for column in batch.columns]


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        values = column.to_pylist()
        return pa.array([None if value is None else str(value) for value in values], pa.string())
