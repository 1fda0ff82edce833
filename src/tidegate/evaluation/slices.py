"""Cuts the eval examples into the slices that `gate.slices` asks for, and scores each."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

from tidegate import names
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.values import Values
from tidegate.config.gate import Slicing
from tidegate.dataset.stored import StoredSplit, distinct
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import MISSING_MARKERS, TypeName
from tidegate.records.evaluation import Slice, SliceTable
from tidegate.scoring import as_numbers
from tidegate.targets.answers import Answers, Labels

Mask = npt.NDArray[np.bool_]

CLASS = "class"
MISSING = "(missing)"

# A column of numbers with no more values than this is sliced by value.
_FEW_VALUES = 10
# Beyond this many slices, those too small to count are not even listed.
_MAX_LISTED = 100


@dataclasses.dataclass(frozen=True)
class Groups:
    """A text column in four bytes a row."""

    labels: list[str]
    index: npt.NDArray[np.int32]

    @classmethod
    def join(cls, parts: Sequence["Groups"]) -> "Groups":
        """Also merges equal labels, and sorts them."""
        labels = sorted({name for part in parts for name in part.labels})
        number = {name: i for i, name in enumerate(labels)}
        renumbered = [np.array([number[n] for n in p.labels], np.int32)[p.index] for p in parts]
        return cls(labels, np.concatenate(renumbered))


Kept = Values | Groups


def keep(values: Values) -> Kept:
    return Groups(*distinct(values)) if values.dtype == object else values


def join(parts: Sequence[Kept]) -> Kept:
    if groups := [part for part in parts if isinstance(part, Groups)]:
        return Groups.join(groups)
    return np.concatenate([part for part in parts if not isinstance(part, Groups)])


def take(kept: Kept, rows: Mask) -> Kept:
    return Groups(kept.labels, kept.index[rows]) if isinstance(kept, Groups) else kept[rows]


def sources(slicings: Sequence[Slicing], split: StoredSplit) -> dict[str, str]:
    """For each column that the config slices by, its name in the examples."""
    wanted = list(dict.fromkeys(column for slicing in slicings for column in slicing.by))
    present = split.columns(wanted)
    found = {CLASS: split.dataset.label}
    # Each alone, since two entries may spell one column differently.
    for column in wanted:
        found |= names.match([column], present)
        if column not in found:
            known = list(dict.fromkeys([CLASS, *present]))
            cure = did_you_mean(column, known) or f" Choose among {', '.join(known[:30])}."
            raise InputError(
                f'gate.slices: the eval data has no column "{column}", or no value in it.{cure}'
            )
    return {column: found[column] for column in wanted}


def tabulate(
    slicing: Slicing,
    columns: Mapping[str, tuple[Kept, TypeName | None]],
    candidate: Answers,
    served: Answers | None,
    labels: Labels,
    fair: Mask | None = None,
) -> SliceTable:
    """`fair` says on which examples to compare the two models, if not on all."""
    groups = [_group(name, *columns[name], slicing.buckets.get(name)) for name in slicing.by]
    shape = [len(group.labels) for group in groups]
    cells = np.ravel_multi_index([group.index for group in groups], shape)
    order = np.argsort(cells, kind="stable")
    filled, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
    listed = sizes >= (slicing.min_size if len(filled) > _MAX_LISTED else 1)

    slices = []
    for cell, start, size in zip(filled[listed], starts[listed], sizes[listed], strict=True):
        members = order[start : start + size]
        answers = candidate.take(members)
        estimates, tendencies = dict(labels.estimate_each(answers)), labels.tendencies(answers)
        new = scores = {name: estimate.value for name, estimate in estimates.items()}
        compared = members if fair is None else members[fair[members]]
        old = labels.measure(served.take(compared)) if served and len(compared) else {}
        if old and len(compared) < size:
            new = labels.measure(candidate.take(compared))
        places = zip(groups, np.unravel_index(cell, shape), strict=True)
        slices.append(
            Slice(
                values=tuple(group.labels[place] for group, place in places),
                size=int(size),
                metrics=scores,
                interval=next(iter(estimates.values())).interval(),
                compared=len(compared) if old else 0,
                served=old or None,
                differences={name: new[name] - old[name] for name in old if name in new},
                tendencies={name: estimate.value for name, estimate in tendencies.items()},
                noise={name: each.noise for name, each in (estimates | tendencies).items()},
            )
        )
    return SliceTable(
        columns=slicing.by,
        slices=tuple(slices),
        min_size=slicing.min_size,
        unlisted=int((~listed).sum()),
    )


def _group(
    name: str, column: Kept, stored: TypeName | None, edges: Sequence[float] | None
) -> Groups:
    if not isinstance(column, Groups):
        return _bucket(column, edges)
    if edges:
        try:
            numbers = as_numbers(column.labels)
        except ValueError as error:
            raise InputError(
                f'gate.slices: "{name}" has buckets, but {error}. Remove them.'
            ) from None
        return _bucket(numbers[column.index], edges)
    if stored:
        labels = list(map(COLUMN_TYPES[stored].slice_of, column.labels))
    else:
        trimmed = (text.strip() for text in column.labels)
        labels = ["" if text.lower() in MISSING_MARKERS else text for text in trimmed]
    return Groups.join([Groups([text or MISSING for text in labels], column.index)])


def _bucket(numbers: Values, edges: Sequence[float] | None) -> Groups:
    missing = np.isnan(numbers)
    given = numbers[~missing]
    if not edges and len(values := np.unique(given)) <= _FEW_VALUES:
        labels, index = list(map(_plain, values)), np.searchsorted(values, numbers)
    else:
        # In their own type, or a value of 0.1 could fall on the wrong side of an edge at 0.1.
        cuts = np.array(edges, numbers.dtype) if edges else _quartiles(given)
        shown = list(map(_plain, cuts))
        between = [f"{low} to under {high}" for low, high in itertools.pairwise(shown)]
        labels = [f"under {shown[0]}", *between, f"{shown[-1]} and over"]
        index = np.searchsorted(cuts, numbers, "right")
    return Groups([*labels, MISSING], np.where(missing, len(labels), index).astype(np.int32))


def _quartiles(numbers: Values) -> Values:
    """Where most values are the least one (zero, usually), it gets a bucket of its own."""
    above_least = numbers[numbers > numbers.min()].min()
    return np.unique(
        np.maximum(np.quantile(numbers, [0.25, 0.5, 0.75], method="higher"), above_least)
    )


def _plain(number: np.float32) -> str:
    return np.format_float_positional(number, trim="-")
