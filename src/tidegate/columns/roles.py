"""The inferred role of a column, and the sample that it is inferred from."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.config.data import Dialect
from tidegate.records.dataset import TYPE_NAMES, TypeName
from tidegate.wording import quote, some

# With fewer values than this, it means little that they are all distinct.
FEW = 20
_MOST_WORDS = 10

VERSION_WORDS = {"version", "ver", "release", "build", "firmware", "revision", "rev"}

PLACEHOLDERS = {"-", "--", "---", ".", "none", "nil", "unknown", "missing", "<na>", "\\n", "nat"}


@dataclass(frozen=True)
class Role:
    kind: str
    """A column type, "code" for a category of digits, or the kind of column that is left out."""
    reason: str = ""
    """Why the column is left out, or is read in a way that may surprise."""
    placeholders: tuple[str, ...] = ()
    """Text among numbers or dates that seems to mean "missing"."""
    can_be_key: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    """The inferred settings, as keys of `features.NAME`."""
    warning: str = ""
    """For a decision that the user should look at."""
    words: tuple[str, ...] = ()
    """Any other words among numbers or dates."""

    def with_missing(self, name: str, stand_ins: Collection[str] = ()) -> "Role":
        """Lists these and the stray words as the column's missing values, and says so."""
        if not (missing := sorted({*stand_ins, *self.words})):
            return self
        warning = f"Took {some(missing, 20)} in {quote(name)} to mean missing. {self.warning}"
        listed = {"missing": [*self.settings.get("missing", ()), *missing]}
        return replace(self, settings=self.settings | listed, warning=warning.strip())

    @property
    def type(self) -> TypeName | None:
        """None for a column that is left out."""
        kind = "category" if self.kind == "code" else self.kind
        return kind if kind in TYPE_NAMES else None


@dataclass(frozen=True)
class ColumnSample:
    name: str
    text: pa.Array
    present: pa.Array
    """The text without the missing values."""
    rows: int
    """The number of rows in all the training data."""
    is_complete: bool
    """Whether every row of the sample has a value, and all are distinct."""
    source_type: pa.DataType | None
    """None where the source has no types."""
    dialect: Dialect
    numbers_have_na: bool = False
    """Whether the table writes a missing number as NA, as R does."""

    @property
    def is_text(self) -> bool:
        """Whether the source stores these values as text."""
        return self.source_type is None or values.is_text(self.source_type)

    @property
    def words(self) -> list[str]:
        return words_of(self.name)

    @property
    def last_word(self) -> str:
        return "".join(self.words[-1:])


def words_of(name: str) -> list[str]:
    """Splits snake_case and camelCase into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def all_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def matching(text: pa.Array, pattern: str) -> pa.Array:
    return text.filter(pc.match_substring_regex(text, pattern))


def are_words(text: pa.Array) -> pa.Array:
    """Which values are neither a mistyped number nor an infinite one."""
    return pc.invert(pc.match_substring_regex(text, r"(?i)\pN|^[-+]?(inf|infinity|∞)$|.{40}"))


def mostly(kind: str, present: pa.Array, parsed: pa.Array, may_be_levels: bool) -> Role | None:
    """The role `kind` if nearly all values parse. A few stray words do not make a category."""
    others = present.filter(parsed.is_null())
    is_placeholder = pc.is_in(pc.ascii_lower(others), value_set=pa.array(sorted(PLACEHOLDERS)))
    placeholders = tuple(sorted(others.filter(is_placeholder).unique().to_pylist()))
    strays = others.filter(pc.invert(is_placeholder))
    distinct = strays.unique()
    words = distinct.filter(are_words(distinct)).to_pylist()
    # One word in one row is a slip, which stays a bad row.
    words = words if len(strays) > 1 and len(words) <= _MOST_WORDS else []
    good = len(present) - len(others)
    if not may_be_levels:
        # Many different strays are codes with letters in them.
        most = good / (10 if len(distinct) <= max(3, len(words)) else 100)
        fits = good > 0 and len(strays) <= max(most, good >= 5)
    else:
        fits = len(others) <= max(good / 200, good >= 5)
    return Role(kind, placeholders=placeholders, words=tuple(words)) if fits else None
