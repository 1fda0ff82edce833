"""Blocks from a source that gives each cell as a Python value."""

import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import typed
from tidegate.sources.formats.blocks import BadRow, Block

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
        made.columns[name] = pc.coalesce(others, typed.as_text(numbers))
        made.typed[name] = numbers if numbers.null_count < len(numbers) else others
    return made


def _is_number(cell: Any) -> bool:
    """One that a float cannot hold exactly is a code, and keeps its digits as text."""
    kind = type(cell)
    return kind is float or (kind is int and abs(cell) < typed.EXACT)


def spell(cell: Any) -> str:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return typed.spell(cell)
