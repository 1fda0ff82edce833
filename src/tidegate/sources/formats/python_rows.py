"""Blocks from a source that gives each cell as a Python value, and the file of a query's rows."""

import datetime
import decimal
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files
from tidegate.columns import values
from tidegate.config import Data
from tidegate.sources.formats.layout import BadRow, Block, FileLayout, Span, column_names

QUERY_MARK = b"\0tidegate rows "

# The memory of a cell as a Python value.
_CELL_BYTES = 32


def blocks(
    names: Sequence[str], rows: Iterable[tuple[int, Sequence[Any] | BadRow]], size: int
) -> Iterator[Block]:
    """`rows` are pairs of a line number and a row."""
    remaining, most = iter(rows), max(1, size // _CELL_BYTES // len(names))
    while taken := list(itertools.islice(remaining, most)):
        good = {line: row for line, row in taken if not isinstance(row, BadRow)}
        block = _block(names, good.values(), list(good))
        block.bad = [row for _, row in taken if isinstance(row, BadRow)]
        yield block


def _block(names: Sequence[str], rows: Collection[Sequence[Any]], lines: list[int]) -> Block:
    """Converts each cell by its own type, so that the result does not depend on its block."""
    block = Block({}, np.array(lines, np.int64))
    for place, name in enumerate(names):
        cells = [row[place] for row in rows]
        numbers = pa.array([float(c) if _is_number(c) else None for c in cells], pa.float64())
        others = pa.array([None if _is_number(c) else cell_text(c) for c in cells], pa.string())
        block.columns[name] = pc.coalesce(others, values.as_text(numbers))
        block.typed[name] = numbers if numbers.null_count < len(numbers) else others
    return block


def _is_number(cell: Any) -> bool:
    """An integer that a float cannot hold exactly is a code, and keeps its digits as text."""
    kind = type(cell)
    return kind is float or (kind is int and abs(cell) < values.EXACT)


def cell_text(cell: Any) -> str:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return values.to_string(cell)


def write_query(
    stream: BinaryIO, names: list[str], batches: Iterable[Sequence[Sequence[Any]]]
) -> None:
    """Writes `QUERY_MARK`, then the names and each row as JSON arrays."""
    encode = json.JSONEncoder(default=_as_json).encode
    stream.write(QUERY_MARK + f"{encode(names)}\n".encode())
    for rows in batches:
        stream.write("".join(f"{encode(tuple(row))}\n" for row in rows).encode())


def _as_json(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return values.to_string(bytes(value) if isinstance(value, memoryview) else value)


def describe_query(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    with files.open_read(path) as stream:
        header = stream.readline().removeprefix(QUERY_MARK)
    return FileLayout(path, *column_names(path, json.loads(header)))


def read_query(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    with files.open_read(layout.path) as stream:
        rows = enumerate(map(json.loads, itertools.islice(stream, 1, None)), 1)
        yield from blocks(layout.names, rows, size)
