"""Parquet files."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from tidegate import files
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.sources.formats.layout import Block, FileLayout, Span, column_names

_CELL_BYTES = 4
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@contextmanager
def _open(path: str) -> Iterator[parquet.ParquetFile]:
    try:
        with files.open_read(path) as stream:
            # In nanoseconds, the year 9999 in one of Spark's timestamps would wrap round to 1816.
            yield parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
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
    rows, row = max(1, size // _CELL_BYTES // max(1, len(layout.names))), span.line
    with _open(layout.path) as file:
        for group in range(file.num_row_groups)[span.start : span.stop]:
            for batch in file.iter_batches(rows, [group], use_threads=False):
                columns = dict(zip(layout.names, batch.columns, strict=True))
                yield Block(columns, np.arange(row, row + len(batch)))
                row += len(batch)
