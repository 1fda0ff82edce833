"""How the label of each target is read, counted and stored."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Protocol, cast

import pyarrow as pa

from tidegate.config import Data
from tidegate.records.dataset import Column, Spread, Task
from tidegate.seams import Entry


class LabelCode(Protocol):
    """What a target's file in this package has. A `label` is a column as the reader gives it."""

    def column(self, name: str, data: Data) -> Column:
        """How the label is to be read."""

    def spellings(self, label: pa.Array) -> pa.Array:
        """What each row is counted under."""

    def spread(self, label: pa.Array) -> Spread | None: ...

    def stored(self, label: pa.Array, class_of: Mapping[str, str]) -> pa.Array:
        """As examples hold it."""

    def for_gate(self, label: pa.Array) -> dict[str, pa.Array]:
        """What eval examples hold beside it."""

    def refuse_unlearnable(self, place: str, counts: Counter[str], spread: Spread | None) -> None:
        """Given all the training data."""

    def notes(self, data: Data, counts: Counter[str], spread: Spread | None) -> Iterator[str]:
        """What `check` and a run say of a label that can be learnt."""


def of(task: Task) -> LabelCode:
    return cast(LabelCode, Entry(task).load("tidegate.components.tables.targets.{}"))
