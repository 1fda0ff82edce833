"""Tells a log, whose newest rows should be held out, from a snapshot that has a date in it."""

import re
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.components.tables.formats.blocks import Integers
from tidegate.components.tables.parsing import dates

# A list of customers is often in the order in which they came, but describes them all as of today.
_BEGINNINGS = re.compile(
    r"join|sign(ed)?.?up|regist|enrol|hire|birth|born|since|(?<![a-z])dob(?![a-z])", re.I
)
_LEAST_DATES, _LEAST_DATED = 4, 0.9
# Three files in order of time, each shuffled, give 0.89.
_IN_ORDER = 0.85
_SMALL_STEPS = 0.3


def is_log(name: str, text: pa.Array, label: npt.NDArray[Any]) -> bool:
    """Whether rows, given in the order of the files, follow this column of dates."""
    # One order for the whole column: whichever reads more of it.
    readings = [dates.parse(text, order) for order in ("dmy", "mdy", "ymd")]
    fewest = min(iso.null_count for iso in readings)
    if _BEGINNINGS.search(name) or fewest > (1 - _LEAST_DATED) * len(text):
        return False
    return any(_follows(iso, label) for iso in readings if iso.null_count == fewest)


def _follows(iso: pa.Array, label: npt.NDArray[Any]) -> bool:
    seconds = dates.seconds(iso.drop_null()).to_numpy()
    distinct, rank = np.unique(seconds, return_inverse=True)
    if len(distinct) < _LEAST_DATES:
        return False
    # In a file that is sorted by class, the newest rows could not test a model.
    dated = label[iso.is_valid().to_numpy(zero_copy_only=False)]
    if len(set(dated[rank >= np.quantile(rank, 0.8)])) < 2:
        return False
    if abs(np.corrcoef(rank, np.arange(len(rank)))[0, 1]) >= _IN_ORDER:
        return True
    # Logs laid end to end, one for each shop or month: the date moves in small steps.
    steps, by_chance = (np.abs(np.diff(order)) for order in (rank, _shuffled(rank)))
    return bool(steps[steps > 0].mean() <= _SMALL_STEPS * by_chance[by_chance > 0].mean())


def _shuffled(rank: Integers) -> Integers:
    return np.random.RandomState(0).permutation(rank)
