"""The in-memory training rows of a blend, and their cross-validation folds."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from tidegate.modules.rows import Rows
from tidegate.records.encoding import Encoding
from tidegate.targets.answers import Floats, Indices
from tidegate.targets.objectives import Objective
from tidegate.wording import count

Grouping = Literal["rows", "groups", "time"]
Progress = Callable[[float, float], None]
"""Takes the share of a member's work that is done, and its loss."""

_FOLDS, _PARTS_OF_A_LARGE_TABLE = 5, 10
# Past these, five fits cost minutes, and their mean is hardly better than one.
_ALWAYS_BAGGED_ROWS, _MOST_BAGGED_ROWS, _MOST_BAGGED_CELLS = 20_000, 100_000, 3_000_000
_CELLS_IN_A_BATCH = 2_000_000


class Partition(NamedTuple):
    parts: Indices
    """The part that each row is in. Fold `n` is fitted without part `n`."""
    is_large: bool
    """Then there is one fold alone."""


@dataclasses.dataclass(frozen=True)
class TrainingRows:
    rows: Rows
    """Their weights average 1."""
    encoding: Encoding
    objective: Objective
    grouping: Grouping = "rows"
    """What a fold keeps together: nothing, equal `rows.groups`, or consecutive ones (time)."""
    seed: int = 0
    single_fold: bool = False
    """Holds out the first of five parts alone, whatever the size of the table."""
    holds_out: bool = True
    """False in a refit, whose one fold has all rows. Its parts serve out-of-fold columns alone."""
    by_fold: tuple[Rows, ...] = ()
    """The rows as each fold sees them, where some of their columns are a fitted model's scores."""
    fixed: Partition | None = None
    """Given once something rests on the parts, such as those columns or gaps between them."""
    monotone_sign: int = 0
    """The head's. With 0, the scores are free of the slots' constraints."""

    @property
    def monotone(self) -> Indices:
        """For each slot: 1 if the score may only rise with it, -1 if only fall, and otherwise 0."""
        return self.monotone_sign * np.array([slot.monotone for slot in self.encoding.slots], int)

    def seen_by(self, fold: int) -> Rows:
        return self.by_fold[fold] if self.by_fold else self.rows

    def relabelled(self, labels: Floats, objective: Objective) -> "TrainingRows":
        """The same rows and folds with other labels. Stratifying again could change the folds."""
        rows, *by_fold = (dataclasses.replace(r, labels=labels) for r in (self.rows, *self.by_fold))
        return self.with_rows(rows, by_fold=tuple(by_fold), objective=objective)

    def with_rows(self, rows: Rows, **fields: Any) -> "TrainingRows":
        """The same rows with other columns, in the same parts."""
        return dataclasses.replace(self, rows=rows, fixed=self._partition, **fields)

    def narrowed(self, rows: Rows, encoding: Encoding) -> "TrainingRows":
        """The same rows with fewer columns, which may allow more folds unless those are fixed."""
        return dataclasses.replace(self, rows=rows, encoding=encoding)

    def trial(self, most: int) -> "TrainingRows":
        """The first fold alone, with a sample of its rows to learn from."""
        index = np.r_[self.sample(self.inside(0), most), self.outside(0)]
        rows, fixed = self.seen_by(0).take(index), Partition(self.parts[index], is_large=False)
        return dataclasses.replace(self, rows=rows, by_fold=(), single_fold=True, fixed=fixed)

    def with_gaps(self, horizon: float) -> "TrainingRows":
        """Without the rows whose labels reach into another part. `rows.groups` are their times."""
        times = self.rows.groups.astype(np.float64)
        distinct, time_of_row = np.unique(times, return_inverse=True)
        if len(distinct) < 2:
            return self
        # So many that the gaps take at most a third of the time.
        wanted = int(np.clip(np.ptp(times) // (3 * horizon) + 1, 2, self.parts.max() + 1))
        needs_gaps = np.diff(distinct).min() < horizon
        parts = _time_blocks(time_of_row, wanted).astype(np.int8) if needs_gaps else self.parts
        starts = np.sort([*pd.Series(times).groupby(parts).min(), np.inf])
        block = starts.searchsorted(times, "right")
        # As float32, two times that are just a horizon apart may seem a little closer.
        slack = np.spacing(np.float32(np.abs(times).max()))
        kept = (times + horizon - slack <= starts[block]) | (times == starts[block - 1])
        fixed = Partition(parts[kept], self.is_large)
        return dataclasses.replace(self, rows=self.rows.take(kept), fixed=fixed)

    @property
    def parts(self) -> Indices:
        return self._partition.parts

    @property
    def is_large(self) -> bool:
        return self._partition.is_large

    @functools.cached_property
    def _partition(self) -> Partition:
        if self.fixed:
            return self.fixed
        is_large = (size := len(self.rows)) > _ALWAYS_BAGGED_ROWS and (
            size > _MOST_BAGGED_ROWS
            or size * len(self.encoding.slots) * self.objective.outputs > _MOST_BAGGED_CELLS
        )
        wanted = _PARTS_OF_A_LARGE_TABLE if is_large and not self.single_fold else _FOLDS
        group_of_row, groups = pd.factorize(self.rows.groups, sort=True)
        if self.grouping == "rows" or len(groups) < 2:
            parts = _stratified(np.arange(len(self.rows)), self.rows.labels, wanted, self.seed)
        elif self.grouping == "time":
            parts = _time_blocks(group_of_row, wanted)
        else:
            parts = _stratified(group_of_row, self.rows.labels, wanted, self.seed)
        return Partition(parts.astype(np.int8), is_large)

    @functools.cached_property
    def folds(self) -> range:
        is_single = self.is_large or self.single_fold or not self.holds_out
        return range(1 if is_single else int(self.parts.max()) + 1)

    def left_out(self, fold: int) -> frozenset[int]:
        """The parts that a fold is fitted without."""
        return frozenset([fold] if self.holds_out else [])

    @functools.cached_property
    def held_out(self) -> Indices:
        """The rows that some fold is fitted without, fold by fold."""
        return np.concatenate([self.outside(fold) for fold in self.folds])

    @functools.cached_property
    def prior(self) -> Floats:
        return self.objective.prior(self.rows.labels, self.rows.weights)

    def inside(self, fold: int) -> Indices:
        return np.flatnonzero((self.parts != fold) | (not self.holds_out))

    def outside(self, fold: int) -> Indices:
        return np.flatnonzero((self.parts == fold) & self.holds_out)

    def losses(self, scores: Floats) -> Floats:
        """The weighted loss of each row in `held_out`."""
        labels, weights = self._held_out_labels_and_weights
        return self.objective.losses(scores, labels) * weights

    def loss(self, scores: Floats) -> float:
        return float(self.losses(scores).sum() / (self._held_out_labels_and_weights[1].sum() or 1))

    @functools.cached_property
    def _held_out_labels_and_weights(self) -> tuple[Indices, Floats]:
        return self.rows.labels[self.held_out], self.rows.weights[self.held_out].astype(np.float64)

    def batches(self, index: Indices) -> Iterator[Indices]:
        for start in range(0, len(index), self.batch_rows):
            yield index[start : start + self.batch_rows]

    @property
    def batch_rows(self) -> int:
        return _CELLS_IN_A_BATCH // len(self.encoding.slots) + 1

    def sample(self, index: Indices, most: int) -> Indices:
        if len(index) <= most:
            return index
        return np.sort(np.random.default_rng(self.seed).choice(index, most, replace=False))

    def describe(self) -> str:
        if self.is_large:
            return f"{len(self.held_out):,} held-out rows of {len(self.rows):,}"
        return f"{len(self.folds)} folds of {count(len(self.rows), 'row')}"


def _stratified(group_of_row: Indices, labels: Indices, parts: int, seed: int) -> Indices:
    """Assigns groups to parts, stratified by the label of each group's first row."""
    _, first_rows = np.unique(group_of_row, return_index=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), labels[first_rows]))
    return (np.argsort(order) % parts)[group_of_row]


def _time_blocks(group_of_row: Indices, parts: int) -> Indices:
    """Splits time into consecutive blocks of about equal size."""
    sizes = np.bincount(group_of_row)
    block = (np.cumsum(sizes) - sizes / 2) * parts // sizes.sum()
    found, block = np.unique(block, return_inverse=True)
    # A large table holds out only part 0: a late block, but not the latest, which is the most
    # useful to train on.
    return ((block + 2) % len(found))[group_of_row]
