"""Hashes of parsed values. Null is 0.

Rows are dealt to splits by these, so a change to them moves rows between splits.
"""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

Hashes = npt.NDArray[np.uint64]


def of_numbers(column: pa.Array) -> Hashes:
    floats = column.to_numpy(zero_copy_only=False) + 0.0  # No negative zero.
    # Inverted, because 0.0 would hash to the 0 that stands for null.
    return np.where(np.isnan(floats), np.uint64(0), hash_array(~floats.view(np.uint64)))


def of_dates(iso: pa.Array) -> Hashes:
    """Blind to a swap of day and month, which a column that no feature reads may leave open."""
    year, month, day, time = (
        pc.utf8_slice_codeunits(iso, *part) for part in ((0, 4), (5, 7), (8, 10), (10, 30))
    )
    low, high = (pick(month, day) for pick in (pc.min_element_wise, pc.max_element_wise))
    return of_strings(pc.binary_join_element_wise(year, low, high, time, ""))


def of_strings(text: pa.Array) -> Hashes:
    coded = text.dictionary_encode()
    hashes = hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    found: Hashes = np.append(hashes, np.uint64(0))[coded.indices.fill_null(-1).to_numpy()]
    return found
