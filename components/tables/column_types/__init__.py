"""How each feature type is recognised, and read from a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, cast

import pyarrow as pa

from tidegate.columns.cells import Spelling
from tidegate.columns.roles import ColumnSample, Role
from tidegate.columns.values import Hashes
from tidegate.records.dataset import Column
from tidegate.seams.feature_types import FEATURE_TYPES, ColumnType
from tidegate.sources.formats.layout import Integers

LABEL_CURE = "Fill it in (if it is not known yet, set data.unlabelled: skip)"


@dataclass(frozen=True)
class Cells:
    """One column of a block."""

    column: Column
    name: str
    """As the file spells it."""
    text: pa.Array
    typed: pa.Array | None
    """As the source holds it, if it has types."""
    lines: Integers
    spelling: Spelling
    notes: list[str]
    """For what a reading had to assume."""
    is_label: bool
    is_scored: bool

    def setting(self, key: str) -> tuple[Any, str]:
        """What the config says of `decimal` or `date_order`, or None, and under which name."""
        if self.column.is_fixed and (own := getattr(self.column, key)):
            return own, f"features.{self.column.name}.{key}"
        return getattr(self.spelling.data, key), f"data.{key}"

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.column.missing, *self.spelling.data.missing)))


class TypeCode(Protocol):
    HAS_LEVELS: bool
    """Whether its values are names, which teach a model only by coming again."""
    IS_TIME: bool
    """Whether its values are ISO 8601, and so can put rows in order of time."""

    def recognise(self, sample: ColumnSample) -> Role | None:
        """None leaves the column to the next type."""

    def settled(self, first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
        """The fields of `Column` that the tops of the training files decide."""

    def read(self, cells: Cells) -> tuple[pa.Array, pa.Array]:
        """The values, null where missing, and whether each cell is wrong."""

    def problem(self, value: str, cells: Cells) -> tuple[str, str]:
        """What is wrong with such a cell, and the cure."""

    def hashes(self, typed: pa.Array) -> Hashes | None:
        """For the fingerprints of rows. None if the file's text is to be hashed instead."""


def of(column_type: ColumnType) -> TypeCode:
    entry = FEATURE_TYPES[column_type]
    return cast(TypeCode, entry.load("tidegate.components.tables.column_types.{}"))
