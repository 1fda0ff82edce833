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
    settings: tuple[str, ...] = ()
    """The keys of `features.NAME` that suit this type and not every type."""


# The order is that of the columns in the packed features.
FEATURE_TYPES: Final = {
    "number": FeatureType("number", is_float=True, settings=("buckets", "expression")),
    "date": FeatureType("date"),
    "category": FeatureType("category", settings=("hash",)),
}

if TYPE_CHECKING:
    ColumnType = str
else:
    ColumnType = Literal[tuple(FEATURE_TYPES)]
