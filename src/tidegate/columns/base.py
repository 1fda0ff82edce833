"""Everything that the rest of tidegate may ask of a type of column."""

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
from tidegate.records.explanation import Axis

if TYPE_CHECKING:
    from tidegate.columns.graph import Graph


Faults = Iterator[tuple[str, str]]
"""Each is a change and the evidence for it, in words."""


class ColumnType(ABC):
    """The defaults suit a type whose values are stored as strings."""

    dtype: np.dtype[Any] = np.dtype(object)
    """Of its values as examples store them and as clients send them."""
    missing: float | str = ""
    """What stands for a missing value there."""
    lossless: str | None = None
    """Matches the values whose text outlives parsing. None if all text does."""
    has_levels = False
    """Whether its values are names, which teach a model only by coming again."""
    has_words = False
    """Whether its values are read in parts, so that they may be long, and need never repeat."""
    is_time = False
    """Whether its values are ISO 8601, and so can put rows in order of time."""

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind == "f"

    # Reading

    @abstractmethod
    def recognise(self, sample: ColumnSample) -> Role | None:
        """None leaves the column to the next type."""

    def settle(self, first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
        """The fields of `Column` that the tops of the training files decide."""
        return {}

    @abstractmethod
    def parse(self, cells: Cells) -> tuple[pa.Array, pa.Array]:
        """The values, null where missing, and whether each cell is wrong."""

    @abstractmethod
    def problem(self, value: str, cells: Cells) -> tuple[str, str]:
        """What is wrong with such a cell, and the cure."""

    def hashes(self, parsed: pa.Array, /) -> Hashes | None:
        """For the fingerprints of rows. None has the file's text hashed instead, so that a row
        keeps its fingerprint whether or not a feature reads this column."""
        return None

    def to_numpy(self, parsed: pa.Array) -> Values:
        """As an export takes them."""
        filled = parsed.fill_null(self.missing)
        return np.asarray(filled.to_numpy(zero_copy_only=False), self.dtype)

    # The schema

    def declare(self, feature: schema_pb2.Feature, default: Any) -> None:
        """Writes how it is stored, and the `DefaultValue` of its dense tensor."""
        feature.type, default.bytes_value = schema_pb2.BYTES, b""

    @abstractmethod
    def expect(self, feature: schema_pb2.Feature, profile: Any) -> None:
        """Writes what any fresh sample of this column would meet."""

    @abstractmethod
    def describes(self, feature: schema_pb2.Feature) -> bool:
        """Whether a schema's entry is of this type. The first type to say so has it."""

    # The data check. A `profile` is of the class that the type's own sketch leads to.

    @abstractmethod
    def sketch(self) -> Sketch:
        """An empty one."""

    @abstractmethod
    def figures(self, profile: Any) -> dict[str, object]:
        """The fields of `ColumnFindings` that the report shows for this type."""

    def exemption(self, profile: Any) -> str | None:
        """Why fresh data is bound to bring other values, if it is."""
        return "identifier" if profile.identifier else None

    @abstractmethod
    def differences(self, old: Any, new: Any) -> Iterator[Difference]:
        """The drift tests of the values that are present."""

    def breakage(self, now: Outline, earlier: Sequence[Outline]) -> Faults:
        """Changes that no season or trend explains."""
        return iter(())

    def input_breakage(self, now: Outline, earlier: Sequence[Outline]) -> Faults:
        """The same for rows to be scored, which may be one day's, and which nothing will learn."""
        return self.breakage(now, earlier)

    def gross_breakage(self, now: Outline, earlier: Sequence[Outline]) -> Faults:
        """Those that are beyond doubt even when nothing shows how far the column moves."""
        return self.breakage(now, earlier)

    @abstractmethod
    def usual_values(self, past: Outline, size: int, random: np.random.Generator) -> Values:
        """Made-up values like those that the column had, as an export takes them."""

    # Evaluation

    def slice_of(self, value: str) -> str:
        """The name of the slice that a stored string falls in."""
        return value

    @abstractmethod
    def sweeps(self, values: Values, predictions: Floats) -> list[Sweep]:
        """What to try in the column's place, given a sample in random order and its predictions."""

    def typical(self, values: Values, count: int) -> Values:
        """For the background of explanations, which travels with the model."""
        return evenly(values, count)

    # The Transform graph

    @property
    @abstractmethod
    def graph(self) -> Graph:
        """Loads TensorFlow."""


MOST_POINTS = 12
TRIED_ON = 100
"""How many examples each point is tried on."""
_OFTEN_MISSING = 0.01


@dataclasses.dataclass(frozen=True)
class Trial:
    point: str
    rows: npt.NDArray[np.intp]
    values: Values
    """What those examples get in place of their own."""


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The trials that make one plot."""

    axis: Axis
    trials: Sequence[Trial]
    part: str = ""
    removes: bool = False
    """Whether each takes something away, so that what counts is what the prediction loses."""


def evenly(values: Values, count: int) -> Values:
    """The middle value of each of `count` equal parts of the sorted values."""
    return np.sort(values)[(2 * np.arange(count) + 1) * len(values) // (2 * count)]


def set_to(values: Values, points: Mapping[str, Any]) -> list[Trial]:
    """A trial for each point, in which the first examples all get its value."""
    rows = np.arange(min(TRIED_ON, len(values)))
    return [Trial(point, rows, np.full(len(rows), v, values.dtype)) for point, v in points.items()]


def if_often_missing(values: Values, present: Values, missing: Any) -> list[Trial]:
    often = len(present) <= (1 - _OFTEN_MISSING) * len(values)
    return set_to(values, {"": missing}) if often else []
