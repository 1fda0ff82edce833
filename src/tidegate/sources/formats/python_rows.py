"""Blocks from a source that gives each cell as a Python value, and the file of a query's rows."""

import datetime
import decimal
import io
import json
import math
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tidegate import files
from tidegate.columns import values
from tidegate.config import Data
from tidegate.sources.formats.layout import BadRow, Block, FileLayout, Span, column_names

QUERY_MARK = b"\0tidegate blocks "

# The memory of a cell as a Python value, apart from its text.
_CELL_BYTES = 32
_SIZE_BYTES = 8


def blocks(
    names: Sequence[str], rows: Iterable[tuple[int, Sequence[Any] | BadRow]], size: int
) -> Iterator[Block]:
    """`rows` are pairs of a line number and a row."""
    good: dict[int, Sequence[Any]] = {}
    bad: list[BadRow] = []
    held = 0
    for line, row in rows:
        if isinstance(row, BadRow):
            bad.append(row)
            held += _CELL_BYTES + len(row.text)
        else:
            good[line] = row
            held += _CELL_BYTES * len(row) + sum(map(operator.length_hint, row))
        if held >= size:
            yield _block(names, good, bad)
            good, bad, held = {}, [], 0
    if held:
        yield _block(names, good, bad)


def _block(names: Sequence[str], rows: dict[int, Sequence[Any]], bad: list[BadRow]) -> Block:
    block = Block({}, np.array(list(rows), np.int64), bad)
    for place, name in enumerate(names):
        block.columns[name], block.typed[name] = _column([row[place] for row in rows.values()])
    return block


def _column(cells: list[Any]) -> tuple[pa.Array, pa.Array]:
    """The text of the cells, and their values in the type that Parquet would have.

    Each cell is converted by its own type, so that its value does not depend on its block.
    """
    kinds = set(map(type, cells))
    if kinds <= {str, type(None)}:
        return (text := pa.array(cells, pa.string())), text
    numbers = pa.array([float(c) if _is_number(c) else None for c in cells], pa.float64())
    others = pa.array([None if _is_number(c) else cell_text(c) for c in cells], pa.string())
    text = pc.coalesce(others, values.as_text(numbers))
    if decimal.Decimal in kinds:
        decimals = [float(c) if isinstance(c, decimal.Decimal) else None for c in cells]
        numbers = pc.coalesce(numbers, pa.array(decimals, pa.float64()))
    if not kinds.isdisjoint((datetime.time, datetime.timedelta)):
        spans = pa.array(map(_span, cells), pa.duration("us"))
        if numbers.null_count == len(cells):
            return text, spans
        numbers = pc.coalesce(numbers, values.as_numbers(spans, text))
    if numbers.null_count < len(cells):
        return text, numbers
    if datetime.datetime in kinds:
        instants = pa.array([c if getattr(c, "tzinfo", None) else None for c in cells])
        return text, instants if instants.null_count < len(cells) else others
    return text, others


def _is_number(cell: Any) -> bool:
    """An integer that a float cannot hold exactly is a code, and keeps its digits as text."""
    kind = type(cell)
    return kind is float or (kind is int and abs(cell) < values.EXACT)


def _span(cell: Any) -> datetime.timedelta | None:
    """A time of day is the span since midnight."""
    if isinstance(cell, datetime.time):
        midnight = datetime.datetime.min
        return datetime.datetime.combine(midnight, cell, None) - midnight
    return cell if isinstance(cell, datetime.timedelta) else None


def cell_text(cell: Any) -> str:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, decimal.Decimal):
        return "" if math.isnan(cell) else f"{cell:f}"
    return "" if cell is None else str(cell)


def write_query(stream: BinaryIO, names: list[str], found: Iterable[Block]) -> None:
    """Writes `QUERY_MARK` and the names as a line, then each block's size and its Parquet.

    One Parquet file would not do, since a column of SQLite may change its type at any row.
    """
    stream.write(QUERY_MARK + f"{json.dumps(names)}\n".encode())
    for block in found:
        columns = {str(place): text for place, text in enumerate(block.columns.values())}
        for place, typed in enumerate(block.typed.values()):
            columns |= {} if typed.type == pa.string() else {f"{place} typed": typed}
        parquet.write_table(pa.table(columns), part := io.BytesIO(), write_statistics=False)
        stream.write(part.tell().to_bytes(_SIZE_BYTES, "big") + part.getvalue())


def describe_query(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    with files.open_read(path) as stream:
        header = stream.readline().removeprefix(QUERY_MARK)
    return FileLayout(path, *column_names(path, json.loads(header)))


def read_query(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    row = 1
    with files.open_read(layout.path) as stream:
        stream.readline()
        while length := int.from_bytes(stream.read(_SIZE_BYTES), "big"):
            table = parquet.ParquetFile(pa.BufferReader(stream.read(length))).read(None, False)
            held = dict(zip(table.column_names, table.columns, strict=True))
            block = Block({}, np.arange(row, row + len(table)))
            for place, name in enumerate(layout.names):
                block.columns[name] = held[str(place)].combine_chunks()
                if (typed := held.get(f"{place} typed")) is not None:
                    block.typed[name] = typed.combine_chunks()
            yield block
            row += len(table)
