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

# Python's values take that many times the room of Arrow's.
_CELL_BYTES = 32


def blocks(
    names: Sequence[str], rows: Iterable[tuple[int, Sequence[Any] | BadRow]], size: int
) -> Iterator[Block]:
    """Of rows that each come with their line."""
    remaining, most = iter(rows), max(1, size // _CELL_BYTES // len(names))
    while taken := list(itertools.islice(remaining, most)):
        good = {line: row for line, row in taken if not isinstance(row, BadRow)}
        block = _block(names, good.values(), list(good))
        block.bad = [row for _, row in taken if isinstance(row, BadRow)]
        yield block


def _block(names: Sequence[str], rows: Collection[Sequence[Any]], lines: list[int]) -> Block:
    """A cell is read by its own type, so that it makes no difference which block it falls in."""
    made = Block({}, np.array(lines, np.int64))
    for place, name in enumerate(names):
        cells = [row[place] for row in rows]
        numbers = pa.array([float(c) if _is_number(c) else None for c in cells], pa.float64())
        others = pa.array([None if _is_number(c) else spell(c) for c in cells], pa.string())
        made.columns[name] = pc.coalesce(others, values.as_text(numbers))
        made.typed[name] = numbers if numbers.null_count < len(numbers) else others
    return made


def _is_number(cell: Any) -> bool:
    """One that a float cannot hold exactly is a code, and keeps its digits as text."""
    kind = type(cell)
    return kind is float or (kind is int and abs(cell) < values.EXACT)


def spell(cell: Any) -> str:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return values.spell(cell)


def write_query(
    stream: BinaryIO, names: list[str], batches: Iterable[Sequence[Sequence[Any]]]
) -> None:
    """The mark, then the names and each row as JSON arrays."""
    encode = json.JSONEncoder(default=_as_json).encode
    stream.write(QUERY_MARK + f"{encode(names)}\n".encode())
    for rows in batches:
        stream.write("".join(f"{encode(tuple(row))}\n" for row in rows).encode())


def _as_json(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return values.spell(bytes(value) if isinstance(value, memoryview) else value)


def describe_query(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    with files.open_read(path) as stream:
        header = stream.readline().removeprefix(QUERY_MARK)
    return FileLayout(path, *column_names(path, json.loads(header)))


def read_query(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    with files.open_read(layout.path) as stream:
        rows = enumerate(map(json.loads, itertools.islice(stream, 1, None)), 1)
        yield from blocks(layout.names, rows, size)
