"""Aggregates over any window of an entity's events, for many rows at once.

Events are sorted by entity and time, so a window is a range that two binary searches find. Sums
come from running totals. Each entity has its own, so that not even the rounding of a result depends
on a later event or on another entity.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.values import Floats
from tidegate.config.aggregates import ALL, Aggregate
from tidegate.config.data import seconds_in
from tidegate.dataset.history.partitions import KEY, TIME
from tidegate.spellings import DAY

Integers = npt.NDArray[np.int64]

# An entity's number and a time share one integer. These bits hold 17,000 years of seconds.
_TIME_BITS = 39
_EARLIEST = -(1 << (_TIME_BITS - 1))


class Ranges(NamedTuple):
    """For each row, the events from `start` up to but not including `stop`."""

    start: Integers
    stop: Integers

    @property
    def sizes(self) -> Integers:
        return self.stop - self.start


class Events:
    def __init__(self, table: pa.Table) -> None:
        """Events of one time keep the table's order."""
        coded = table[KEY].combine_chunks().dictionary_encode()
        self.keys = coded.dictionary
        """The entities. Each is numbered by its place here."""
        entities, times = coded.indices.to_numpy().astype(np.int64), table[TIME].to_numpy()
        order = np.argsort(_moments(entities, times), kind="stable")
        self.table, self.entities, self.times = table.take(order), entities[order], times[order]
        self._moments = _moments(self.entities, self.times)
        self._totals: dict[str, Floats] = {}

    def numbers_of(self, keys: pa.Array) -> Integers:
        """-1 for an entity that has no events."""
        found: Integers = pc.index_in(keys, value_set=self.keys).fill_null(-1).to_numpy()
        return found.astype(np.int64)

    def between(self, entities: Integers, since: Integers | int, until: Integers) -> Ranges:
        start, stop = (self._moments.searchsorted(_moments(entities, t)) for t in (since, until))
        return Ranges(start, stop)

    def before(self, entities: Integers, until: Integers, window: str) -> Ranges:
        if window != ALL and not window.isdigit():
            return self.between(entities, until - seconds_in(window), until)
        start, stop = self.between(entities, _EARLIEST, until)
        return Ranges(start if window == ALL else np.maximum(start, stop - int(window)), stop)

    def aggregate(self, aggregate: Aggregate, ranges: Ranges, now: Integers) -> pa.Array:
        """With no events a count or a sum is 0, and anything else is null."""
        is_held = ranges.sizes > 0
        held = Ranges(ranges.start[is_held], ranges.stop[is_held])
        if aggregate.function == "last":
            return self._last(aggregate.column or "", ranges)
        adds_up = aggregate.function in ("count", "sum", "active_days")
        found = np.full(len(now), 0 if adds_up else np.nan, float)
        if is_held.any():
            found[is_held] = self._of_some(aggregate, held, now[is_held])
        return pa.array(found, from_pandas=True)

    def _of_some(self, aggregate: Aggregate, ranges: Ranges, now: Integers) -> Floats | Integers:
        first, last = ranges.start, ranges.stop - 1
        # A gap belongs to the event that ends it, so that of a range's first lies outside.
        later = Ranges(first + 1, ranges.stop)
        column = aggregate.column or ""
        functions: dict[str, Callable[[], Floats | Integers]] = {
            "count": lambda: ranges.sizes,
            "active_days": lambda: 1 + _count(self._gaps > 0, later),
            "days_since_last": lambda: (now - self.times[last]) / DAY,
            "days_since_first": lambda: (now - self.times[first]) / DAY,
            "mean_gap": lambda: _ratio(
                self.times[last] // DAY - self.times[first] // DAY, _count(self._gaps > 0, later)
            ),
            "max_gap": lambda: _extreme(np.fmax, np.where(self._gaps, self._gaps, np.nan), later),
            "sum": lambda: self._sum(column, ranges),
            "mean": lambda: _ratio(self._sum(column, ranges), _count(self._has(column), ranges)),
            "min": lambda: _extreme(np.fmin, self._numbers(column), ranges),
            "max": lambda: _extreme(np.fmax, self._numbers(column), ranges),
            "share": lambda: _count(self._is(column, aggregate.value), ranges) / ranges.sizes,
        }
        return functions[aggregate.function]()

    @functools.cached_property
    def _gaps(self) -> Integers:
        """In calendar days, since the event before."""
        return np.diff(self.times // DAY, prepend=0)

    def _numbers(self, column: str) -> Floats:
        return np.asarray(self.table[column].to_numpy())

    def _has(self, column: str) -> npt.NDArray[np.bool_]:
        return np.asarray(self.table[column].is_valid().to_numpy())

    def _is(self, column: str, value: str | None) -> npt.NDArray[np.bool_]:
        spellings = pa.concat_arrays([given := pa.array([value]), values.as_categories(given)])
        return np.asarray(pc.is_in(self.table[column], value_set=spellings).to_numpy())

    def _sum(self, column: str, ranges: Ranges) -> Floats:
        if column not in self._totals:
            numbers = pd.Series(np.nan_to_num(self._numbers(column)))
            self._totals[column] = numbers.groupby(self.entities, sort=False).cumsum().to_numpy()
        totals, earlier = self._totals[column], ranges.start - 1
        is_own = (earlier >= 0) & (self.entities[earlier] == self.entities[ranges.start])
        return totals[ranges.stop - 1] - np.where(is_own, totals[earlier], 0)

    def _last(self, column: str, ranges: Ranges) -> pa.Array:
        """The newest value that is not missing."""
        present = np.append(-1, np.flatnonzero(self._has(column)))
        newest = present[present.searchsorted(ranges.stop) - 1]
        return (
            self.table[column].combine_chunks().take(pa.array(newest, mask=newest < ranges.start))
        )


def _moments(entities: Integers, times: Integers | int) -> Integers:
    return (entities << _TIME_BITS) + (times - _EARLIEST)


def _count(flags: npt.NDArray[np.bool_], ranges: Ranges) -> Integers:
    totals = np.append(0, np.cumsum(flags))
    return totals[ranges.stop] - totals[ranges.start]


def _ratio(total: Floats | Integers, count: Integers) -> Floats:
    return total / np.where(count > 0, count, np.nan)


def _extreme(pick: np.ufunc, numbers: Floats, ranges: Ranges) -> Floats:
    """A sparse table, a level at a time: two runs of one power of two cover any range."""
    found, sizes, width = np.full(len(ranges.start), np.nan), ranges.sizes, 1
    while (sizes >= width).any():
        rows = np.flatnonzero((sizes >= width) & (sizes < 2 * width))
        found[rows] = pick(numbers[ranges.start[rows]], numbers[ranges.stop[rows] - width])
        numbers, width = pick(numbers[:-width], numbers[width:]), 2 * width
    return found
