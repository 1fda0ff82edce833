"""What a type of column is given to parse: its cells, and the file that they are in."""

import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.dataset import Column

Question = TypeVar("Question", bound=Callable[..., Any])
Answer = TypeVar("Answer")

LABEL_CURE = "Fill it in (if it is not known yet, set data.unlabelled: skip)"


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
    """What a file leaves to be worked out from its values: decimal marks, date orders and NA.

    Each question is asked of the file from its top, so all workers get the same answer.
    The first block nearly always holds it. More is read only for a value that needs it.
    """

    layout: Layout
    blocks: Iterable[Mapping[str, pa.Array]]
    """The text of every column. Each iteration starts at the top, and gives at least one."""
    data: Data
    number_columns: Collection[str]
    answers: dict[Hashable, Any] = field(default_factory=dict)

    def from_top(self, column: str) -> Iterator[pa.Array]:
        return (block[column] for block in self.blocks)


def once_per_file(question: Question) -> Question:
    """Caches a function on the file that is its first argument, so that they are freed together."""

    @functools.wraps(question)
    def cached(file: SourceFile, *arguments: Hashable) -> Any:
        if (key := (question, *arguments)) not in file.answers:
            file.answers[key] = question(file, *arguments)
        return file.answers[key]

    return cast(Question, cached)


@once_per_file
def first_answer(
    file: SourceFile, column: str, ask: Callable[[pa.Array], Answer | None]
) -> Answer | None:
    """That of the first block of the column that gives one."""
    return next((answer for answer in map(ask, file.from_top(column)) if answer is not None), None)


@dataclass(frozen=True)
class Cells:
    """One column of a block."""

    column: Column
    name: str
    """As the file spells it."""
    text: pa.Array
    typed: pa.Array | None
    """As the source holds it, if it has types."""
    lines: npt.NDArray[np.int64]
    file: SourceFile
    notes: list[str]
    """For what a reading had to assume."""
    is_label: bool
    is_scored: bool

    def setting(self, key: str) -> tuple[Any, str]:
        """What the config says of `decimal` or `date_order`, or None, and under which name."""
        if self.column.is_fixed and (own := getattr(self.column, key)):
            return own, f"features.{self.column.name}.{key}"
        return getattr(self.file.data, key), f"data.{key}"

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.column.missing, *self.file.data.missing)))

    def ambiguity(self, row: int, problem: str, setting: str) -> AmbiguityError:
        place = self.file.layout.place(self.lines[row], self.name)
        return AmbiguityError(f"{place}: {problem}", self.name, setting)
