"""The types of column. Each has a file of its name in three `column_types` packages:

components/tables/        recognises it and parses it
components/data_checks/   says what the schema expects of it, and tests it for drift
modules/tables/           makes its features in the Transform graph
"""

import dataclasses
from typing import TYPE_CHECKING, Final, Literal

from tidegate.seams import Entry


@dataclasses.dataclass(frozen=True)
class FeatureType(Entry):
    is_float: bool = False
    """Whether examples store it, and clients send it, as a float. Otherwise it is a string."""
    has_words: bool = False
    """Whether its values are read in parts, so that none need ever come again."""
    settings: tuple[str, ...] = ()
    """The keys of `features.NAME` that suit this type and not every type."""
    spelling: str | None = None
    """Matches the values whose text outlives parsing. None if all text does."""
    slice_length: int | None = None
    """How much of a stored string names its slice."""


# The order is that of the columns in the packed features, and that in which `init` tries them.
FEATURE_TYPES: Final = {
    "number": FeatureType(
        "number",
        is_float=True,
        settings=("buckets", "expression", "missing", "decimal", "suffixes"),
        spelling=r"0|-?[1-9][0-9]*",
    ),
    "date": FeatureType(
        "date",
        spelling=r"[0-9]{4}-[0-9]{2}-[0-9]{2}",
        slice_length=len("2024-03"),
        settings=("missing", "date_order"),
    ),
    "text": FeatureType("text", has_words=True),
    "category": FeatureType("category", settings=("hash", "not_missing", "verbatim")),
}

if TYPE_CHECKING:
    ColumnType = str
else:
    ColumnType = Literal[tuple(FEATURE_TYPES)]
