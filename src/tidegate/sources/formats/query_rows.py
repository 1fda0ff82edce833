"""The file that holds a query's rows: a mark, then the names and each row as JSON arrays."""

import datetime
import decimal
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from tidegate import files
from tidegate.columns import typed
from tidegate.config import Data
from tidegate.sources.formats import FORMATS, python_rows
from tidegate.sources.formats.blocks import Block
from tidegate.sources.formats.layout import FileLayout, Span, column_names


def write(stream: BinaryIO, names: list[str], batches: Iterable[Sequence[Sequence[Any]]]) -> None:
    encode = json.JSONEncoder(default=_as_json).encode
    stream.write(FORMATS["query_rows"].signature + f"{encode(names)}\n".encode())
    for rows in batches:
        stream.write("".join(f"{encode(tuple(row))}\n" for row in rows).encode())


def _as_json(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return typed.spell(bytes(value) if isinstance(value, memoryview) else value)


def describe(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    with files.open_read(path) as stream:
        header = stream.readline().removeprefix(FORMATS["query_rows"].signature)
    return FileLayout(path, *column_names(path, json.loads(header)))


def read(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    with files.open_read(layout.path) as stream:
        rows = enumerate(map(json.loads, itertools.islice(stream, 1, None)), 1)
        yield from python_rows.blocks(layout.names, rows, size)
