"""Whether a label calls for regression or classification.

Whole numbers can be either: minutes and counts, or the numbers of classes. What tells them apart
is the name, how the values are spread, and whether rows with neighbouring values are alike.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.number import numbers
from tidegate.columns.roles import FEW, ColumnSample, matching, mostly
from tidegate.records.dataset import Task
from tidegate.targets.classification import labels
from tidegate.wording import quote

Floats = npt.NDArray[np.float64]

_NAMES_A_CLASS = re.compile(
    r"\b(id|code|zip|zipcode|postcode|plz|sku|class|category|type|kind|status|cluster|segment|group"
    r"|species|digit|topic|intent|version)$"
)
_NAMES_AN_AMOUNT = re.compile(
    r"^(n|num|no of|number of) |\b(count|cnt|qty|quantity|amount|total|price|cost|fee|salary|wage"
    r"|income|revenue|sales|units|demand|age|years?|months|weeks|days|nights|hours|minutes|mins"
    r"|seconds|duration|delay|length|weight|height|distance|temperature|visits|percent|pct)\b"
)
# Up to this many whole numbers, as in a rating, each can be learnt as a class.
_SCALE = 10
_YEARS = 1700, 2100
# How unlike the rows of neighbouring values are, against those of any two. Codes have about 1.
_ALIKE, _UNRELATED = 0.5, 0.75
_LEAST_ROWS, _MOST_LEVELS, _MOST_COLUMNS = 5, 10, 100


class Guess(NamedTuple):
    task: Task
    reason: str = ""
    """What the label has, where it might be taken the other way."""


def guess(label: ColumnSample, features: Iterable[pa.Array]) -> Guess:
    """`features` are of the same rows: numbers or strings, and null where a value is missing."""
    distinct = label.present.unique()
    if len(set(labels.classes({}, distinct.to_pylist()).values())) <= 2:
        return Guess("classification")
    parsed = numbers.parse_either_way(label.present)
    sizes, counts = np.unique(parsed.drop_null().to_numpy(), return_counts=True)
    if not mostly("number", label.present, parsed, may_be_levels=len(sizes) <= FEW):
        role = COLUMN_TYPES["number"].recognise(label)
        is_amount = role is not None and role.type == "number"
        return Guess("regression", role.reason) if role and is_amount else Guess("classification")
    if len(sizes) <= 2:
        return Guess("classification")

    are_whole = not np.any(sizes % 1)
    noun = "whole numbers" if are_whole else "numbers"
    found = f"{len(sizes):,} {noun} from {_shown(sizes[0])} to {_shown(sizes[-1])}"
    if labels.are_too_many_numbers(len(sizes), counts.sum()):
        return Guess("regression", found)
    if len(padded := matching(distinct, r"^0\d+(\.\d+)?$")):
        return Guess("classification", f"codes such as {quote(padded[0].as_py())}")
    if _NAMES_A_CLASS.search(name := " ".join(label.words)):
        return Guess("classification", f"{found}, and is named like a code")
    if not are_whole or _NAMES_AN_AMOUNT.search(name):
        return Guess("regression", found)
    every_row = numbers.parse_either_way(label.text).to_numpy(zero_copy_only=False)
    are_amounts = _are_amounts(sizes, counts, _roughness(every_row, sizes, counts, features))
    return Guess("regression" if are_amounts else "classification", found)


def _are_amounts(sizes: Floats, counts: npt.NDArray[np.intp], roughness: float | None) -> bool:
    """For whole numbers that could each be learnt as a class."""
    are_alike = roughness is not None and roughness <= _ALIKE
    are_unrelated = roughness is not None and roughness >= _UNRELATED
    are_consecutive = len(sizes) >= 0.8 * (np.ptp(sizes) + 1)
    if len(sizes) <= _SCALE:
        # A count dies away, and next week may bring a higher one. A rating has an end.
        dies_away = counts[-1] < counts.max() / 50 and counts.argmax() <= 2
        are_in_order = roughness is not None and not are_unrelated
        return bool(sizes[0] == 0 and len(sizes) > 4 and dies_away and are_in_order)
    are_years = are_consecutive and _YEARS[0] <= sizes[0] and sizes[-1] <= _YEARS[1]
    if are_alike or are_years or sizes[0] < -1:
        return True
    if are_unrelated:
        # A fare or a distance follows from the route, whatever the next one up may be.
        return not (are_consecutive or len(sizes) <= FEW or len({len(str(s)) for s in sizes}) == 1)
    is_numbered = are_consecutive and sizes[0] <= 1
    has_thin_tail = counts[-max(2, len(counts) // 10) :].mean() < counts.max() / 10
    return bool(has_thin_tail or not (is_numbered or len(sizes) <= FEW))


def _roughness(
    label: Floats, sizes: Floats, counts: npt.NDArray[np.intp], features: Iterable[pa.Array]
) -> float | None:
    """Von Neumann's ratio of the columns' means by label, less what chance gives.

    None if the columns tell too little of the label to say.
    """
    common = sizes[counts >= _LEAST_ROWS]
    if len(common) < 4:
        return None
    rows = np.isin(label, common)
    group = np.searchsorted(common, label[rows])
    size = np.bincount(group)
    # Each pair of values counts as far as its rows can be trusted.
    weight = 1 / np.add.outer(1 / size, 1 / size)
    next_weight = np.diag(weight, 1)
    near = anywhere = 0.0
    for column, _ in zip(features, range(_MOST_COLUMNS), strict=False):
        for measure in _measures(column.filter(pa.array(rows))):
            means = np.bincount(group, measure) / size
            noise = (measure - means[group]).var() * len(group) / (len(group) - len(size))
            between = size @ (means - measure.mean()) ** 2 / (len(size) - 1)
            if not between > noise * (1 + 6 * (2 / (len(size) - 1)) ** 0.5) + 1e-9:
                continue
            gaps = weight * np.subtract.outer(means, means) ** 2 - noise * (1 - np.eye(len(size)))
            near += np.diag(gaps, 1).sum() / next_weight.sum() / measure.var()
            anywhere += gaps.sum() / (weight.sum() - np.trace(weight)) / measure.var()
    return near / anywhere if anywhere > 0 else None


def _measures(column: pa.Array) -> list[Floats]:
    """A number's rank, or whether a string is each of the commonest."""
    if pa.types.is_floating(column.type):
        numbers = column.fill_null(-np.inf).to_numpy()
        return [np.sort(numbers).searchsorted(numbers).astype(float)]
    codes = column.fill_null("").dictionary_encode().indices.to_numpy()
    return [(codes == code) * 1.0 for code in np.argsort(-np.bincount(codes))[:_MOST_LEVELS]]


def _shown(size: float) -> str:
    return f"{size:,.0f}" if 1e4 <= abs(size) < 1e15 else f"{size:.4g}"
