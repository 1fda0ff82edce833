"""Puts many made-up rows to an exported model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from tidegate import threads
from tidegate.targets import Scores, target_of

if TYPE_CHECKING:
    from tidegate.scoring import Scorer

Values = npt.NDArray[Any]
Columns = Mapping[str, Values]
Rows = npt.NDArray[np.intp]
Numbers = npt.NDArray[np.float64]

_BATCH = 512


class CannotExplainError(Exception):
    """Its message completes "Nothing could be measured, because "."""


def length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def take(columns: Columns, rows: Rows | slice) -> dict[str, Values]:
    return {name: values[rows] for name, values in columns.items()}


def differ(one: Values, other: Values) -> npt.NDArray[np.bool_]:
    """For each row. Two missing numbers are the same."""
    return np.asarray((one != other) & ((one == one) | (other == other)))


def scores(model: Scorer, columns: Columns) -> Iterator[tuple[Columns, Scores]]:
    """In batches, on several cores: one batch alone leaves most of them idle."""
    starts = range(0, length(columns), _BATCH)
    batches = (take(columns, slice(start, start + _BATCH)) for start in starts)
    return threads.in_order(lambda batch: (batch, model.score(batch)), batches, _bytes)


def answers(model: Scorer, columns: Columns) -> tuple[list[str], Numbers]:
    """The names of the numbers that are explained, and a column for each."""
    explained = target_of(model.manifest).code.explained
    parts = [explained(each, model.manifest) for _, each in scores(model, columns)]
    stacked = [np.column_stack(list(part.values())) for part in parts]
    return list(parts[0]), np.concatenate(stacked, dtype=np.float64)


def _bytes(batch: Columns) -> int:
    return sum(values.nbytes for values in batch.values())
