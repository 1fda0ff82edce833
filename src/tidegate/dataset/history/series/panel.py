"""The rows of some series, laid out with a cell for every period of each."""

import dataclasses
import functools

import numpy as np
import pyarrow as pa

from tidegate.config import Data
from tidegate.config.series import Series
from tidegate.dataset.history.partitions import KEY, KEY_SEPARATOR, TIME
from tidegate.dataset.history.series.periods import Grid, Integers
from tidegate.dataset.splits import format_date
from tidegate.errors import InputError
from tidegate.spellings import DAY
from tidegate.targets.answers import Floats, Mask
from tidegate.wording import quote

NEVER = -(1 << 62)


def numbers_of(column: pa.ChunkedArray) -> Floats:
    """NaN where a value is missing."""
    numbers: Floats = column.cast(pa.float64()).fill_null(np.nan).to_numpy()
    return numbers


@dataclasses.dataclass(frozen=True)
class Panel:
    """A series' cells follow one another, from the period before its first row to the last that
    could be forecast."""

    table: pa.Table
    """In order of series and time."""
    data: Data
    settings: Series
    grid: Grid
    series: Integers
    """For each row, the number of its series."""
    periods: Integers
    """For each row, the number of its period."""
    end: int = NEVER
    """The last period in which any series of the whole table has a label."""

    @classmethod
    def of(
        cls, rows: pa.Table, data: Data, settings: Series, grid: Grid, end: int = NEVER
    ) -> "Panel":
        """Refuses a time that is off the grid, or that a series has twice."""
        series = rows[KEY].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
        order = np.lexsort((rows[TIME].to_numpy(), series))
        table, times = rows.take(order), rows[TIME].to_numpy()[order]
        panel = cls(table, data, settings, grid, series[order], grid.number(times), end)
        for row in np.flatnonzero(~grid.holds(times))[:1]:
            usual = format_date(grid.time(panel.periods[row : row + 1])[0].item())
            raise InputError(
                f"{data.place}: the periods are irregular. Most rows are {settings.period} apart, "
                f"at times such as {usual}, but {panel.name(row)} has one at "
                f"{format_date(times[row].item())}.\nSum the rows into regular periods, or correct "
                "series.period."
            )
        for row in np.flatnonzero((np.diff(panel.series) == 0) & (np.diff(times) == 0))[:1]:
            clocks = " If the clocks went back, give the times in UTC." * (grid.seconds < DAY)
            raise InputError(
                f"{data.place}: {panel.name(row)} has more than one row at "
                f"{format_date(times[row].item())}.\nSum or remove such rows, or name every column "
                f"that tells one series from another in data.entity (init --entity).{clocks}"
            )
        return panel

    def name(self, row: int) -> str:
        key = (self.table[KEY][row].as_py() or "").split(KEY_SEPARATOR)
        parts = (f"{name} {quote(each)}" for name, each in zip(self.data.entity, key, strict=False))
        return f"the series of {' and '.join(parts)}" if self.data.entity else "the series"

    # For each series.

    @functools.cached_property
    def first_rows(self) -> Integers:
        return np.flatnonzero(np.diff(self.series, prepend=-1))

    @functools.cached_property
    def first(self) -> Integers:
        return self.periods[self.first_rows]

    @functools.cached_property
    def last(self) -> Integers:
        return np.maximum.reduceat(self.periods, self.first_rows)

    @functools.cached_property
    def last_labelled(self) -> Integers:
        """`NEVER` for a series with no label."""
        return np.maximum.reduceat(np.where(self.is_labelled, self.periods, NEVER), self.first_rows)

    @functools.cached_property
    def known_until(self) -> Integers:
        """The last period whose label is known, if only to be 0."""
        runs_on = (self.settings.gaps == "zero") & (self.last_labelled != NEVER)
        return np.maximum(self.last_labelled, np.where(runs_on, self.end, NEVER))

    @functools.cached_property
    def origins(self) -> Integers:
        """The period after which the forecasts start: before the first row that is yet to come."""
        is_ahead = self.periods > self.known_until[self.series]
        ahead = np.minimum.reduceat(np.where(is_ahead, self.periods, -NEVER), self.first_rows)
        return np.where(ahead == -NEVER, self.known_until, ahead - 1)

    @functools.cached_property
    def _starts(self) -> Integers:
        """The first cell of each series, and then the number of cells."""
        last = np.maximum(self.last, self.known_until) + (self.data.forecast or 0)
        return np.r_[0, np.cumsum(last - self.first + 2)]

    def cell(self, series: Integers, periods: Integers) -> Integers:
        return self._starts[series] + periods - self.first[series] + 1

    # For each row.

    @functools.cached_property
    def is_labelled(self) -> Mask:
        return ~np.isnan(numbers_of(self.table[self.data.label]))

    # For each cell.

    @functools.cached_property
    def cell_series(self) -> Integers:
        return np.repeat(np.arange(len(self.first)), np.diff(self._starts))

    @functools.cached_property
    def cell_periods(self) -> Integers:
        return np.arange(self._starts[-1]) - self.cell(self.cell_series, 0 * self.cell_series)

    @functools.cached_property
    def rows(self) -> Integers:
        """-1 where there is none."""
        rows = np.full(self._starts[-1], -1)
        rows[self.cell(self.series, self.periods)] = np.arange(len(self.table))
        return rows

    @functools.cached_property
    def latest_rows(self) -> Integers:
        """The cell's own row, or else the last one before it. Before all, the series' first."""
        return np.maximum(np.maximum.accumulate(self.rows), self.first_rows[self.cell_series])

    @functools.cached_property
    def labels(self) -> Floats:
        labels = self.values(self.data.label or "")
        if self.settings.gaps == "zero":
            series, periods = self.cell_series, self.cell_periods
            has_begun = (periods > self.first[series]) & (periods <= self.known_until[series])
            labels[has_begun & (self.rows < 0)] = 0
        return labels

    def values(self, column: str) -> Floats:
        return np.where(self.rows < 0, np.nan, numbers_of(self.table[column])[self.rows])

    def windows(self, values: Floats, origins: Integers, width: int) -> Floats:
        """`[origins, width]`: the values of the cells up to each origin, and of none after it."""
        cells = origins[:, np.newaxis] + np.arange(1 - width, 1)
        is_own = cells >= self._starts[self.cell_series[origins], np.newaxis]
        return np.where(is_own, values[np.maximum(cells, 0)], np.nan)
