"""Tells a log, whose newest rows should be held out, from a snapshot that has a date in it."""

import re
from collections.abc import Mapping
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
# Nor do these say when a row came about, unless the rows are in their order.
_STATES = re.compile(
    r"last|latest|recent|prev|next|expir|until|due|updat|modif|renew|(?<![a-z])end", re.I
)
_LEAST_DATES, _LEAST_DATED = 4, 0.9
# Three files in order of time, each shuffled, give 0.89.
_IN_ORDER = 0.85
_SMALL_STEPS = 0.3


def date_of_events(columns: Mapping[str, pa.Array], label: npt.NDArray[Any]) -> str | None:
    """Of these dates, the one that says when each row came about. Rows are in the files' order."""
    ranks = {
        name: _ranks(text, label) for name, text in columns.items() if not _BEGINNINGS.search(name)
    }
    followed = (name for name, readings in ranks.items() if any(map(_is_followed, readings)))
    shuffled = (name for name, readings in ranks.items() if readings and not _STATES.search(name))
    return next(followed, None) or next(shuffled, None)


def _ranks(text: pa.Array, label: npt.NDArray[Any]) -> list[Integers]:
    """For each reading of the column under which its newest rows could test a model."""
    # One order for the whole column: whichever reads more of it.
    readings = [dates.parse(text, order) for order in ("dmy", "mdy", "ymd")]
    fewest = min(iso.null_count for iso in readings)
    found = []
    for iso in readings:
        if iso.null_count > min(fewest, (1 - _LEAST_DATED) * len(text)):
            continue
        distinct, rank = np.unique(dates.seconds(iso.drop_null()).to_numpy(), return_inverse=True)
        dated = label[iso.is_valid().to_numpy(zero_copy_only=False)]
        # In a file that is sorted by class, the newest rows have only one.
        if len(distinct) >= _LEAST_DATES and len(set(dated[rank >= np.quantile(rank, 0.8)])) > 1:
            found.append(rank)
    return found


def _is_followed(rank: Integers) -> bool:
    if abs(np.corrcoef(rank, np.arange(len(rank)))[0, 1]) >= _IN_ORDER:
        return True
    # Logs laid end to end, one for each shop or month: the date moves in small steps.
    steps, by_chance = (np.abs(np.diff(order)) for order in (rank, _shuffled(rank)))
    return bool(steps[steps > 0].mean() <= _SMALL_STEPS * by_chance[by_chance > 0].mean())


def _shuffled(rank: Integers) -> Integers:
    return np.random.RandomState(0).permutation(rank)
