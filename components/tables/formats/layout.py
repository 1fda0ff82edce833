"""How one file is laid out: its format, its columns' names, and where its rows begin."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tidegate.components.tables import names
from tidegate.components.tables.formats import FORMATS, text
from tidegate.config import Data
from tidegate.errors import InputError

MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class FileLayout:
    path: str
    names: tuple[str, ...]
    unnamed: frozenset[str] = frozenset()
    """Those of `names` that stand in for a blank in the header, such as a row index."""
    separator: str = ","
    """Between the fields of a row, where it is written as text."""
    encoding: str | None = None
    first_line: int = 1
    looks_headless: bool = False
    notes: tuple[str, ...] = ()
    format: str = "delimited"

    def place(self, line: int, column: str | None = None) -> str:
        where = f"{self.path}, {FORMATS[self.format].unit} {line}"
        return where if column is None else f'{where}, column "{column}"'


@dataclass(frozen=True)
class Span:
    """A part of a file that begins with a record, in its format's units: bytes, or row groups."""

    start: int = 0
    stop: int | None = None
    line: int = 1


def sniff(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    """`expected` are names that the header should have; they tell it from a title."""
    head = text.head(path)
    name = next(name for name, entry in FORMATS.items() if re.match(entry.signature, head))
    return dataclasses.replace(FORMATS[name].code.describe(path, data, expected), format=name)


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
