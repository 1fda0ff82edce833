"""The interface of a column type, and the value sweeps behind its partial-dependence plot."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tidegate.columns.cells import Cells
from tidegate.columns.profiles import Outline, Sketch
from tidegate.columns.roles import ColumnSample, Role
from tidegate.columns.two_sample import Difference
from tidegate.columns.values import Floats, Hashes, Values
from tidegate.records.dataset import Column
from tidegate.records.explanation import Axis

if TYPE_CHECKING:
    from tidegate.columns.graph import Graph


Faults = Iterator[tuple[str, str]]
"""Pairs of phrases for a message: what changed, and the evidence."""

MOST_POINTS = 12
TRIED_ON = 100
"""How many examples each point is tried on."""
_OFTEN_MISSING = 0.01


@dataclasses.dataclass(frozen=True)
class Trial:
    point: str
    rows: npt.NDArray[np.intp]
    values: Values
    """The values that replace those of these rows."""


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The trials that make one plot."""

    axis: Axis
    trials: Sequence[Trial]
    part: str = ""
    removes: bool = False
    """Whether each trial removes something, so that the plot shows the drop in the prediction."""


class ColumnType(ABC):
    """The defaults suit a type whose values are stored as strings."""

    dtype: np.dtype[Any] = np.dtype(object)
    """The dtype of its values in stored examples and in requests."""
    missing: float | str = ""
    """The missing value in stored examples and in requests."""
    lossless: str | None = None
    """A pattern for the values that parsing leaves as they were written. None matches all."""
    has_levels = False
    """Whether its values are categorical levels, which are useful only if they repeat."""
    has_words = False
    """Whether its values are tokenised, so that they may be long and need not repeat."""
    is_time = False
    """Whether its values are ISO 8601, and so can put rows in order of time."""

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind == "f"

    # Reading

    @abstractmethod
    def recognise(self, sample: ColumnSample) -> Role | None:
        """The column's role, or None if it is not of this type."""

    def infer_format(self, first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
        """The fields of `Column` to infer from the first block of each training file."""
        return {}

    @abstractmethod
    def parse(self, cells: Cells) -> tuple[pa.Array, pa.Array]:
        """The values, null where missing, and whether each cell is wrong."""

    @abstractmethod
    def problem(self, value: str, cells: Cells) -> tuple[str, str]:
        """What is wrong with a cell that `parse` rejected, and how to fix it."""

    def hashes(self, parsed: pa.Array, text: pa.Array, column: Column, /) -> Hashes | None:
        """For the fingerprints of rows. None, or 0 for a value, has the file's text hashed instead,
        so that a row keeps its fingerprint whether or not a feature reads this column."""
        return None

    def dtype_of(self, column: Column | None) -> np.dtype[Any]:
        return np.dtype(np.float64) if column and column.centre is not None else self.dtype

    def to_numpy(self, parsed: pa.Array, column: Column | None = None) -> Values:
        """Converts parsed values to an exported model's input."""
        filled = parsed.fill_null(self.missing)
        return np.asarray(filled.to_numpy(zero_copy_only=False), self.dtype_of(column))

    # The schema

    def declare(self, feature: schema_pb2.Feature, default: Any) -> None:
        """Writes how it is stored, and the `DefaultValue` of its dense tensor."""
        feature.type, default.bytes_value = schema_pb2.BYTES, b""

    @abstractmethod
    def expect(self, feature: schema_pb2.Feature, profile: Any) -> None:
        """Writes the constraints that any new sample of this column should meet."""

    @abstractmethod
    def describes(self, feature: schema_pb2.Feature) -> bool:
        """Whether a schema's entry is of this type. The first type to say so has it."""

    # The data check. A `profile` is of the subclass that the type's own sketch produces.

    @abstractmethod
    def sketch(self) -> Sketch:
        """Returns an empty sketch."""

    @abstractmethod
    def figures(self, profile: Any) -> dict[str, object]:
        """The fields of `ColumnFindings` that the report shows for this type."""

    def exemption(self, profile: Any) -> str | None:
        """Why the column is exempt from drift tests, if it is."""
        return "identifier" if profile.identifier else None

    @abstractmethod
    def differences(self, old: Any, new: Any) -> Iterator[Difference]:
        """The drift tests of the values that are present."""

    def checking(self, column: Column) -> ColumnType:
        """The type whose rules of breakage suit this column's settings."""
        return self

    def breakage(self, now: Outline, earlier: Sequence[Outline]) -> Faults:
        """Changes that no season or trend explains."""
        return iter(())

    def input_breakage(self, now: Outline, earlier: Sequence[Outline]) -> Faults:
        """Breakage in rows to be scored, which may be a single day's and are never trained on."""
        return self.breakage(now, earlier)

    def gross_breakage(self, now: Outline, earlier: Sequence[Outline]) -> Faults:
        """Breakage that is certain even without a history of how far the column varies."""
        return self.breakage(now, earlier)

    @abstractmethod
    def usual_values(self, past: Outline, size: int, random: np.random.Generator) -> Values:
        """Synthetic model inputs, distributed as the column was."""

    # Evaluation

    def slice_of(self, value: str) -> str:
        """The name of the slice that a stored string falls in."""
        return value

    @abstractmethod
    def sweeps(self, values: Values, predictions: Floats) -> list[Sweep]:
        """The replacement values to try, given a shuffled sample and its predictions."""

    def typical(self, values: Values, count: int) -> Values:
        """Representative values for the background set of explanations, stored with the model."""
        return even_quantiles(values, count)

    # The Transform graph

    @property
    @abstractmethod
    def graph(self) -> Graph:
        """Loads TensorFlow."""


def even_quantiles(values: Values, count: int) -> Values:
    """The median of each of `count` equal parts of the sorted values."""
    return np.sort(values)[(2 * np.arange(count) + 1) * len(values) // (2 * count)]


def constant_trials(values: Values, points: Mapping[str, Any]) -> list[Trial]:
    """A trial for each point, in which the first examples all get its value."""
    rows = np.arange(min(TRIED_ON, len(values)))
    return [Trial(point, rows, np.full(len(rows), v, values.dtype)) for point, v in points.items()]


def missing_trials(values: Values, present: Values, missing: Any) -> list[Trial]:
    often = len(present) <= (1 - _OFTEN_MISSING) * len(values)
    return constant_trials(values, {"": missing}) if often else []
