"""What every format returns: a file's layout, and its rows in blocks."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate import names
from tidegate.errors import InputError
from tidegate.records.base import Value
from tidegate.wording import quote

MAX_COLUMNS = 10_000
MAX_FIELD = 1 << 20

Integers = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class FileLayout:
    path: str
    names: tuple[str, ...]
    unnamed: frozenset[str] = frozenset()
    """The `names` that were made up for blank header cells, such as a row index."""
    separator: str = ","
    """Between the fields of a row, where it is written as text."""
    encoding: str | None = None
    first_line: int = 1
    looks_headless: bool = False
    notes: tuple[str, ...] = ()
    format: str = "delimited"
    unit: str = "line"
    """What messages count to locate a value: "line" or "row"."""
    constants: tuple[str | None, ...] = ()
    """The values of the last `names`, which are constant and not stored in the file: a partition
    folder's value, or None for an optional column that is absent."""
    skips_totals: bool = False
    """Whether rows that sum up others are left out."""

    sheet: str | None = None
    first_column: int = 0
    """In a sheet, how many empty columns lie before the table."""

    def with_constants(self, values: Mapping[str, str | None]) -> "FileLayout":
        return dataclasses.replace(
            self, names=(*self.names, *values), constants=(*self.constants, *values.values())
        )

    @property
    def absent(self) -> list[str]:
        """The optional columns that the file lacks."""
        added = zip(self.names[len(self.stored().names) :], self.constants, strict=True)
        return [name for name, value in added if value is None]

    def stored(self) -> "FileLayout":
        """Without the constants."""
        held = len(self.names) - len(self.constants)
        return dataclasses.replace(self, names=self.names[:held], constants=())

    def place(self, line: int, column: str | None = None) -> str:
        where = f"{self.path}, {self.unit} {line}"
        if self.sheet is not None:
            cell = f"row {line}"
            if column in self.stored().names:
                cell = f"cell {_letters(self.first_column + self.names.index(column))}{line}"
            where = f"{self.path}, sheet {quote(self.sheet)}, {cell}"
        return where if column is None else f'{where}, column "{column}"'


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


@dataclass(frozen=True)
class Span:
    """A part of a file that begins with a record, in its format's units: bytes, or row groups."""

    start: int = 0
    stop: int | None = None
    line: int = 1


class BadRow(Value):
    path: str
    line: int
    message: str
    """Where the row is, and what is wrong with it."""
    cure: str = "Correct it"
    text: str = ""


@dataclass
class Block:
    columns: dict[str, pa.Array]
    """Every column, under the file's name for it. From `read`, it is trimmed text with no null."""
    lines: Integers
    bad: list[BadRow] = field(default_factory=list)
    """Rows that could not be split into these columns."""
    notes: list[str] = field(default_factory=list)
    typed: dict[str, pa.Array] = field(default_factory=dict)
    """The columns as the source holds them, if it has types."""
    gaps: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """The lines of the rows that were left out because every cell is empty."""


def column_names(place: str, cells: Sequence[str]) -> tuple[tuple[str, ...], frozenset[str]]:
    """A header as `FileLayout.names` and `FileLayout.unnamed`."""
    if len(cells) > MAX_COLUMNS:
        raise InputError(
            f"{place}: there are {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Export fewer."
        )
    first: dict[str, int] = {}
    for number, cell in enumerate(cells, 1):
        name = names.clean(cell) or f"column {number}"
        if first.setdefault(name, number) != number:
            raise InputError(
                f'{place}: columns {first[name]} and {number} are both named "{name}". Rename '
                "one. If the file has no header, name its columns in data.columns."
            )
    return tuple(first), frozenset(name for name, number in first.items() if not cells[number - 1])
