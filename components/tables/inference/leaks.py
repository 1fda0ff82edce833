"""Finds a column that gives the label away, such as one filled in after the outcome."""

import numpy as np
import pyarrow as pa

from tidegate.components.tables.formats.blocks import Integers
from tidegate.components.tables.parsing import numbers, values
from tidegate.seams.feature_types import FEATURE_TYPES, ColumnType

# Of the changes of class that chance would give: the most for a leak, and the least to judge by.
_MOST_CHANGES, _LEAST_EXPECTED = 0.02, 10


def gives_away(text: pa.Array, type_: ColumnType, classes: Integers) -> bool:
    """With the rows sorted by such a column, neighbours nearly always share their class."""
    present = values.without_markers(text)
    if FEATURE_TYPES[type_].is_float:
        keys = numbers.parse_either_way(present).fill_null(np.inf).to_numpy()
    else:
        keys = present.dictionary_encode().indices.fill_null(-1).to_numpy()
    # Ties are shuffled, or a file sorted by class would look like a leak in every column.
    shuffled = np.random.RandomState(0).permutation(len(keys))
    order = shuffled[np.argsort(keys[shuffled], kind="stable")]
    changes = np.diff(classes[order]) != 0
    shares = np.bincount(classes) / len(classes)
    if FEATURE_TYPES[type_].is_float:
        unavoidable = np.count_nonzero(shares) - 1
    else:
        # Categories have no order, so only neighbours with the same value tell anything.
        changes, unavoidable = changes[np.diff(keys[order]) == 0], 0
    expected = len(changes) * (1 - (shares**2).sum())
    surplus = changes.sum() - unavoidable
    return bool(expected >= _LEAST_EXPECTED and surplus <= _MOST_CHANGES * expected)
