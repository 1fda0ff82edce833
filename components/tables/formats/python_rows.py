"""Blocks from a source that gives each cell as a Python value."""

import decimal
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables.formats import typed
from tidegate.components.tables.formats.blocks import Block

_NUMBERS = (int, float, decimal.Decimal)


def block(names: Sequence[str], rows: Sequence[Sequence[Any]], lines: Sequence[int]) -> Block:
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
    return kind is float or (kind in _NUMBERS and abs(cell) < typed.EXACT)


def spell(cell: Any) -> str:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)
