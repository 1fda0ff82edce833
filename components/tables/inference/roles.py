"""What a column is taken to be, and the sample that it is judged by."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.seams.feature_types import FEATURE_TYPES, ColumnType

# With fewer values than this, it says little that they all differ.
FEW = 20

_PLACEHOLDERS = {"-", "--", "---", ".", "none", "nil", "unknown", "missing", "<na>", "\\n", "nat"}


@dataclass(frozen=True)
class Role:
    kind: str
    """A feature type, "code" for a category of digits, or what sort of column is set aside."""
    reason: str = ""
    """Why the column is set aside, or read in a way that may surprise."""
    placeholders: tuple[str, ...] = ()
    """Text among numbers or dates that seems to mean "missing"."""
    can_be_key: bool = False

    @property
    def type(self) -> ColumnType | None:
        """None for a column that is set aside."""
        kind = "category" if self.kind == "code" else self.kind
        return kind if kind in FEATURE_TYPES else None


@dataclass(frozen=True)
class ColumnSample:
    name: str
    present: pa.Array
    """Its text, without the missing values."""
    rows: int
    """In all the training data."""
    is_complete: bool
    """Whether every row of the sample has a value of its own."""


def mostly(kind: str, present: pa.Array, parsed: pa.Array, may_be_levels: bool) -> Role | None:
    """A stray word does not make numbers into categories: it makes a bad row."""
    others = present.filter(parsed.is_null())
    is_placeholder = pc.is_in(pc.ascii_lower(others), value_set=pa.array(sorted(_PLACEHOLDERS)))
    placeholders = tuple(sorted(others.filter(is_placeholder).unique().to_pylist()))
    strays = others.filter(pc.invert(is_placeholder))
    good = len(present) - len(others)
    if not may_be_levels:
        # Many different strays are codes with letters in them.
        most = good / (10 if len(strays.unique()) <= 3 else 100)
        fits = good > 0 and len(strays) <= max(most, good >= 5)
    else:
        fits = len(others) <= max(good / 200, good >= 5)
    return Role(kind, placeholders=placeholders) if fits else None
