"""Released functions of the reader, most from before Parquet was one format among others."""

import re
from collections.abc import Iterator

import pyarrow as pa

from tidegate.components.tables.formats import FORMATS, blocks, layout, parquet, text
from tidegate.components.tables.inference import leaks
from tidegate.components.tables.parsing import numbers, values
from tidegate.config import Data
from tidegate.seams.feature_types import FEATURE_TYPES
from tidegate.wording import quote


def _layout(path: str) -> layout.FileLayout:
    return layout.sniff(path, Data(train=path), ())


def is_parquet(path: str) -> bool:
    return re.match(FORMATS["parquet"].signature, text.head(path)) is not None


def column_names(path: str) -> list[str]:
    found = _layout(path)
    return ["" if name in found.unnamed else name for name in found.names]


def spans(path: str, size: int) -> Iterator[layout.Span]:
    return parquet.divide(_layout(path), size)


def batches(path: str, span: layout.Span) -> Iterator[list[pa.Array]]:
    return (list(block.columns.values()) for block in blocks.read(_layout(path), span))


def quoted(value: str) -> str:
    return quote(value)


def gives_away(text: pa.Array, type_: str, classes: blocks.Integers) -> bool:
    present = values.without_markers(text)
    column = numbers.parse_either_way(present) if FEATURE_TYPES[type_].is_float else present
    return leaks.measure(column, classes).gives_away
