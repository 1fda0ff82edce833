"""What the data check knows of each type of column. Each has a file that is a `ColumnChecks`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import numpy.typing as npt
from tensorflow_metadata.proto.v0.schema_pb2 import Feature

from tidegate.checks.history import Outline
from tidegate.columns import two_sample
from tidegate.records.findings import Aspect
from tidegate.seams.feature_types import FEATURE_TYPES, ColumnType
from tidegate.wording import percent

Values = npt.NDArray[Any]


class Difference(NamedTuple):
    """One test of one aspect of a column, with each side in words."""

    aspect: Aspect
    old: str
    new: str
    outcome: two_sample.Outcome


class ColumnChecks(Protocol):
    """A profile is `Numbers` for floats, `FreeTexts` for a type with words, or else `Texts`."""

    def expect(self, feature: Feature, profile: Any) -> None:
        """Writes in the schema what any fresh sample of this column would meet."""

    def describes(self, feature: Feature) -> bool:
        """Whether a schema's entry is of this type. The first type to say so has it."""

    def exemption(self, profile: Any) -> str | None:
        """Why fresh data is bound to bring other values, if it is."""

    def differences(self, old: Any, new: Any) -> Iterator[Difference]:
        """The drift tests of the values that are present."""

    def breakage(self, now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
        """Changes that no season or trend explains, each with its evidence, in words."""

    def input_breakage(self, now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
        """The same for rows to be scored, which may be one day's, and which nothing will learn."""

    def gross_breakage(self, now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
        """Those that are beyond doubt even when nothing shows how far the column moves."""

    def usual_values(self, past: Outline, size: int, random: np.random.Generator) -> Values:
        """Made-up values like those that the column had, as a model takes them."""

    def figures(self, profile: Any) -> dict[str, object]:
        """The fields of `ColumnFindings` that the report shows for this type."""


def of(type_: ColumnType) -> ColumnChecks:
    code = FEATURE_TYPES[type_].load("tidegate.columns.{}.check")
    return cast(ColumnChecks, code)


def beyond_usual(today: float, earlier: Sequence[float], slack: float) -> float:
    """How far a figure lies above its earlier range, or below it if negative.

    The range is first widened on each side by `slack` times itself: what has moved will again.
    """
    low, high = min(earlier), max(earlier)
    room = slack * (high - low)
    return max(today - high - room, 0) + min(today - low + room, 0)


def compare_shares(aspect: Aspect, old: int, old_size: int, new: int, new_size: int) -> Difference:
    outcome = two_sample.fisher(old, old_size, new, new_size)
    if (old == old_size) != (new == new_size):
        # However few the other values were, losing them all leaves a model nothing to read.
        outcome = outcome._replace(distance=1)
    before, after = percent(old / old_size), percent(new / new_size)
    return Difference(aspect, f"{before} {aspect}", f"{after} {aspect}", outcome)
