"""The input of a column type's parser: a block's cells, and the file that they come from."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.roles import PLACEHOLDERS, are_words
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.dataset import Column
from tidegate.records.encoding import LEAST_ROWS
from tidegate.wording import some

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

LABEL_CURE = "Fill it in (if it is not known yet, set data.unlabelled: skip)"
_BLOCKS_SEARCHED = 25


class AmbiguityError(InputError):
    """A value has two readings, and a setting must choose."""

    def __init__(self, message: str, column: str, setting: str) -> None:
        super().__init__(message)
        self.column, self.setting = column, setting


class Layout(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def separator(self) -> str: ...

    def place(self, line: int, column: str | None = None) -> str: ...


@dataclass(frozen=True)
class SourceFile:
    """A file whose decimal marks, date orders and meaning of NA are inferred from its values.

    Each is inferred from the start of the file, so that all workers agree. The first block nearly
    always decides. More is read only for a value that needs it.
    """

    layout: Layout
    blocks: Iterable[Mapping[str, pa.Array]]
    """The text of every column. Each iteration restarts the file, and yields at least one block."""
    data: Data
    number_columns: Collection[str]
    cache: dict[Hashable, Any] = field(default_factory=dict)

    def column_blocks(self, column: str) -> Iterator[pa.Array]:
        return (block[column] for block in self.blocks)


def once_per_file(function: Function) -> Function:
    """Caches a function on the file that is its first argument, so that they are freed together."""

    @functools.wraps(function)
    def cached(file: SourceFile, *arguments: Hashable) -> Any:
        if (key := (function, *arguments)) not in file.cache:
            file.cache[key] = function(file, *arguments)
        return file.cache[key]

    return cast(Function, cached)


@once_per_file
def first_result(
    file: SourceFile, column: str, detect: Callable[[pa.Array], Result | None]
) -> Result | None:
    """The first result other than None of `detect`, over the blocks of the column."""
    return next(
        (result for result in map(detect, file.column_blocks(column)) if result is not None), None
    )


@once_per_file
def _words(file: SourceFile, column: str, missing: tuple[str, ...]) -> list[str]:
    found: set[str] = set()
    for text in itertools.islice(file.column_blocks(column), _BLOCKS_SEARCHED):
        distinct = values.without_markers(text.unique(), missing)
        found.update(distinct.filter(are_words(distinct))[:1000].to_pylist())
    return sorted(found)


@dataclass(frozen=True)
class Cells:
    """One column of a block."""

    column: Column
    name: str
    """The column's name in the file."""
    text: pa.Array
    typed: pa.Array | None
    """The values in the source's own type, if it has types."""
    lines: npt.NDArray[np.int64]
    file: SourceFile
    notes: list[str]
    """The parser appends a warning for each assumption that it makes."""
    is_label: bool
    is_scored: bool

    def setting(self, key: str) -> tuple[Any, str]:
        """The configured `decimal` or `date_order`, or None, and the setting's full name."""
        if self.column.is_fixed and (own := getattr(self.column, key)):
            return own, f"features.{self.column.name}.{key}"
        return getattr(self.file.data, key), f"data.{key}"

    @property
    def missing(self) -> tuple[str, ...]:
        own = (*self.column.missing, *self.column.rare_missing)
        return tuple(dict.fromkeys((*own, *self.file.data.missing)))

    def searched(self, others: Iterable["Cells"]) -> Iterator[pa.Array]:
        """The column's first blocks, of this file and then of the others."""
        cells = itertools.chain([self], others)
        blocks = (block for each in cells for block in each.file.column_blocks(each.name))
        return itertools.islice(blocks, _BLOCKS_SEARCHED)

    def rare_missing(self, others: Iterable["Cells"]) -> tuple[str, ...]:
        """The words of the feature's `missing` that too few rows have for an export to hold."""
        listed = pa.array(self.column.missing, pa.string())
        words = listed.filter(are_words(listed)).to_pylist()
        folded = {w: w.encode().lower().decode() for w in words if w.lower() not in PLACEHOLDERS}
        rows: Counter[str] = Counter()
        blocks = 0
        for text in map(pc.ascii_lower, self.searched(others) if folded else ()):
            blocks += 1
            rows.update({w: len(text.filter(pc.equal(text, f))) for w, f in folded.items()})
            if min(rows.values()) >= LEAST_ROWS:
                break
        # A word that the data does not have is the user's own.
        least = 1 if blocks < _BLOCKS_SEARCHED else 0
        return tuple(word for word in folded if least <= rows[word] < LEAST_ROWS)

    def if_missing(self, value: str) -> str:
        """For a cure: names the column's other words too, so that one edit deals with them all."""
        is_word = are_words(pa.array([value]))[0].as_py()
        words = _words(self.file, self.name, self.missing) if is_word else []
        if len(words) < 2:
            return " (if it means missing, list it in data.missing)"
        return f" (the column has {some(words, 20)}: list those that mean missing in data.missing)"

    def ambiguity(self, row: int, problem: str, setting: str) -> AmbiguityError:
        place = self.file.layout.place(self.lines[row], self.name)
        return AmbiguityError(f"{place}: {problem}", self.name, setting)
