"""What a table's Transform graph puts out, and what its ids mean.

However many features there are, they leave the graph packed in four matrices:

    numbers   float32 [batch, numbers]   centred, scaled, within ±4; 0 where missing
    ranks     float32 [batch, numbers]   the value's place in its column, 0 to 1; 0.5 if missing
    missing   float32 [batch, numbers]   1 where the value is missing
    ids       int32   [batch, slots]     one id for each number, category and cross

Slots share one range of ids, so one variable can hold the weights of them all.
Free text adds two sparse matrices, which modules/features/terms.py describes.
"""

import itertools
import re
from typing import ClassVar, Final, Literal

from tidegate import hashing
from tidegate.records.base import Record, Value

NUMBERS, RANKS, MISSING, IDS = "numbers", "ranks", "missing", "ids"
FLOATS: Final = (NUMBERS, RANKS, MISSING)

# A token is a value's code with its slot's index above it, so one vocabulary serves all slots.
CODE_BITS = 47

SCALED_LIMIT = 4.0
"""`numbers` are this times the hyperbolic tangent of a standard score over this."""

LEAST_ROWS = 5
"""An export holds no value that fewer rows have, not even as a hash: it may be one person's."""


def input_name(column: str) -> str:
    """What the Transform graph calls a raw column. It makes names of ops from it, and fails on
    some that a column may have, such as `BMI>=30`."""
    return column if re.fullmatch(r"\w+", column, re.ASCII) else f"column.{hashing.of_text(column)}"


class Slot(Value):
    """One column of `ids`."""

    name: str
    kind: Literal["number", "buckets", "category", "hash", "cross"]
    fixed_size: int = 0
    """The number of buckets. 0 if the slot has a vocabulary."""
    vocabulary: tuple[int, ...] = ()
    """Ascending codes: the fingerprints of a category's values, or the bits of a number's
    frequent ones. The slot's first id stands for every other value, and these follow it."""
    value_ids: bool = True
    """False if the vocabulary is to stay empty."""
    by_entity: bool = False
    """Whether a value repeats in an entity's rows, so that `LEAST_ROWS` counts entities."""
    feature: str | None = None
    """The one that it is made of. A cross has several, and so none."""
    has_words: bool = False
    """Whether its values are texts, whose words leave the graph too."""
    monotone: int = 0
    """1 if the prediction may only rise with this number, and -1 if it may only fall."""
    is_code: bool = False
    """Whether this is a category read as a number, whose order may matter but not its size."""
    centre: float = 0.0
    spread: float = 1.0
    """These two make a number's standard scores."""

    @property
    def size(self) -> int:
        return self.fixed_size or 1 + len(self.vocabulary)

    @property
    def is_number(self) -> bool:
        return self.kind in ("number", "buckets")


class Encoding(Record):
    """Travels as an asset of the Transform graph."""

    FILE: ClassVar[str] = "encoding"

    slots: tuple[Slot, ...]
    """The numbers in the order of their matrices, then the categories, then the crosses."""

    @property
    def numbers(self) -> int:
        return sum(slot.is_number for slot in self.slots)

    @property
    def texts(self) -> int:
        return sum(slot.has_words for slot in self.slots)

    @property
    def id_count(self) -> int:
        return sum(slot.size for slot in self.slots)

    @property
    def first_ids(self) -> list[int]:
        return list(itertools.accumulate((slot.size for slot in self.slots[:-1]), initial=0))

    @property
    def first_category_id(self) -> int:
        """The ids below it belong to numbers."""
        return sum(slot.size for slot in self.slots if slot.is_number)

    def id_names(self) -> list[str]:
        """A name for each id that stays the same when a vocabulary grows or shrinks."""
        return [
            f"{slot.name}: {slot.kind} {value}"
            for slot in self.slots
            for value in range(slot.fixed_size) or ("other", *slot.vocabulary)
        ]
