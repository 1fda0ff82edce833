"""What each kind of data hands to a model. Its file here has `open_input`."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy.typing as npt
import pyarrow as pa

from tidegate.columns.profiles import Profile
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.manifest import Manifest


@dataclasses.dataclass(frozen=True)
class Batch:
    names: pa.Array
    """What tells the inputs apart in the output: keys, row numbers or files."""
    values: dict[str, npt.NDArray[Any]]
    kept: dict[str, pa.Array] = dataclasses.field(default_factory=dict)
    """The columns that are carried into the output, as text."""


@dataclasses.dataclass(frozen=True)
class Input:
    heading: str
    batches: Iterator[Batch]
    warnings: list[str]
    """Grows as the batches are read."""
    profiles: Callable[[], Mapping[str, Profile]] = dict
    """Of the columns in the batches that have been read."""


class InputCode(Protocol):
    def open_input(
        self, source: str, data: Data, manifest: Manifest, key: str | None, keep: Sequence[str]
    ) -> Input: ...


def started(source: str, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Reads the first batch now, which finds most bad input."""
    if (first := next(batches, None)) is None:
        raise InputError(f"{source}: there is nothing to score here. Check the path.")
    return itertools.chain([first], batches)
