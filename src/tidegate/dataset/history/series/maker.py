"""A forecast's rows for the History step: one for each series, origin and step ahead.

A row's time is the period that it forecasts. The newest periods are the eval split: a rolling
backtest, whose origins all lie at or after the last period that the model learns from.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.config import features
from tidegate.config import series as names
from tidegate.dataset.history import partitions
from tidegate.dataset.history.partitions import (
    KEY,
    KEY_SEPARATOR,
    ORDER,
    TIME,
    Source,
    TableSummary,
)
from tidegate.dataset.history.rows import RowMaker, Summaries
from tidegate.dataset.history.series import windows
from tidegate.dataset.history.series.panel import NEVER, Panel, numbers_of
from tidegate.dataset.history.series.periods import CALENDAR, Grid, Integers
from tidegate.dataset.history.series.smoothing import carried_forward
from tidegate.dataset.splits import format_date, of_hashes
from tidegate.errors import InputError
from tidegate.records.dataset import Column
from tidegate.sources.reader import ColumnRequest, FileRole
from tidegate.targets import TARGETS
from tidegate.targets.answers import Floats, Mask
from tidegate.wording import count, percent, quote

# Neighbouring origins are nearly alike, so more rows than these add time and little else.
_TRAINING_ROWS, _TRAINING_ORIGINS, _EVAL_ROWS = 100_000, 25_000, 60_000
_ENOUGH_EVAL_ROWS, _EVAL_ORIGINS, _LEAST_TRAINING_PERIODS = 2000, 8, 4
_PARTITION_ROWS, _CELLS_AT_ONCE = 1 << 19, 1 << 19
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def parts_of(table: TableSummary) -> Iterator[pa.Table]:
    """Each has whole series."""
    for buckets in partitions.divide(table.sizes, _PARTITION_ROWS):
        if table.sizes[buckets].any():
            yield partitions.load(table.spills, buckets)


@dataclass(frozen=True)
class SeriesRows(RowMaker):
    """For `monitor`, `at` is the last period that the served model's run had a label of."""

    anchor: int = 0
    end: int = NEVER
    """The last period that has a label."""
    first_origin: int = -NEVER
    """Of the rows that are scored. Only periods up to it are trained on."""
    origin_share: float = 1
    step_share: float = 1
    series_share: float = 1
    """The samples: of training's origins, of their steps, and of the series that are scored."""

    @property
    def _steps(self) -> int:
        return self.config.data.forecast or 0

    @property
    def _grid(self) -> Grid:
        return Grid(self.config.series.period, self.anchor)

    @property
    def _known_ahead(self) -> list[Column]:
        made = self.config.made_columns
        return [each for each in features.columns(self.config.features) if each.name not in made]

    @property
    def _stride(self) -> int:
        """Between scored origins. It shares no factor with a season, so that all phases occur."""
        seasons, least = self.config.series.seasons, math.ceil(self._steps / _EVAL_ORIGINS / 2)
        return next(n for n in itertools.count(least) if math.gcd(n, math.prod(seasons)) == 1)

    @property
    def shown(self) -> tuple[str, ...]:
        return (*self.config.data.entity, self.config.data.time or "")

    def sources(self) -> list[Source]:
        data = self.config.data
        lagged = (Column(name=name, type="number") for name in self.config.series.lagged)
        label = TARGETS["regression"].column(data.label or "", data)
        # The label is read as any other column, since the rows that are yet to come have none.
        request = ColumnRequest((*self._known_ahead, *lagged, label))
        return [Source(data, request, data.entity, data.time)]

    def placed(self, own: Summaries, end: int | None) -> "SeriesRows":
        data, settings = self.config.data, self.config.series
        grid = Grid.through(settings.period, next(parts_of(own["train"]))[TIME].to_numpy())
        panels = (Panel.of(part, data, settings, grid) for part in parts_of(own["train"]))
        spans = np.hstack([[each.first, each.last_labelled] for each in panels])
        first, last = spans[:, spans[1] != NEVER]
        if not len(first):
            raise InputError(
                f"{data.place}: no row has a value of {quote(data.label or '')}.\nGive the series "
                "so far, followed by any rows that are to be forecast."
            )
        placed = dataclasses.replace(self, anchor=grid.anchor, end=int(last.max()))
        placed = dataclasses.replace(placed, newest=int(grid.earliest_end(last).max()))
        if self.purpose == "predict":
            return placed._for_predict(placed.end - int(first.min()) + 1)
        if settings.gaps == "zero":
            last = np.full_like(last, placed.end)
        ages = np.arange(placed.end - first.min() + 1)
        # How many series run in each period, the newest first.
        running = np.cumsum(np.bincount(placed.end - last, minlength=len(ages)))
        running -= np.cumsum(np.bincount(placed.end - first + 1, minlength=len(ages)))[: len(ages)]
        if self.purpose == "monitor":
            return placed._for_monitor(running)
        return placed._for_training(running, len(first))

    def _for_predict(self, span: int) -> "SeriesRows":
        """Training needed more periods than these, so the input is likely to be only its end."""
        if span >= max([self._steps + _LEAST_TRAINING_PERIODS, *self.config.series.seasons]):
            return self
        note = (
            f"The input spans only {count(span, 'period')}, so each series is forecast as if it "
            f"were new. A forecast reads the last {windows.width(self.config.series):,} periods: "
            "give the whole series, not only the newest rows."
        )
        return dataclasses.replace(self, notes=(note,))

    def _for_monitor(self, running: Integers) -> "SeriesRows":
        assert self.at is not None
        origin, place = int(self._grid.number(np.array([self.at]))[0]), self.config.data.place
        learnt = f"The version in service was made of the series up to {format_date(self.at)}"
        if self.end <= origin:
            raise InputError(
                f"{place}: there is no forecast to score yet. {learnt}, and none goes further "
                "here.\nRun this again once newer values are in."
            )
        if self.end - origin >= len(running):
            raise InputError(
                f"{place}: the series lack their past. {learnt}, and these begin later.\nGive the "
                "whole series, so that its forecasts can be made again."
            )
        return self._scoring_from(origin, running)

    def _for_training(self, running: Integers, series: int) -> "SeriesRows":
        data, steps, cells = self.config.data, self._steps, np.cumsum(running)

        def periods_with(wanted: float) -> int:
            return int(np.searchsorted(cells, wanted)) + 1

        enough = periods_with(max(_ENOUGH_EVAL_ROWS / steps, series * steps))
        held_out = max(2 * steps, steps + _EVAL_ORIGINS, enough)
        held_out = min(held_out, periods_with(data.eval_share * cells[-1]))
        held_out = max(held_out, min(steps, len(cells) // 3), 1)
        if len(cells) - held_out < steps + _LEAST_TRAINING_PERIODS:
            raise InputError(
                f"{data.place}: there is too little history to forecast {count(steps, 'period')} "
                f"ahead. The series span {len(cells):,}, and about "
                f"{math.ceil(1.5 * (steps + _LEAST_TRAINING_PERIODS)):,} are needed.\nAdd older "
                "rows, or lower data.forecast."
            )
        trained = cells[-1] - cells[held_out - 1]
        validated = periods_with(cells[held_out - 1] + data.validation_share * trained)
        validated = int(np.clip(validated, held_out + 1, len(cells) - 2))
        origins = min(trained, max(_TRAINING_ORIGINS, _TRAINING_ROWS / steps))
        return dataclasses.replace(
            self._scoring_from(self.end - held_out, running),
            cut=(self._time(self.end - validated + 1), self._time(self.end - held_out + 1)),
            origin_share=origins / trained,
            step_share=_TRAINING_ROWS / (origins * steps),
        )

    def _scoring_from(self, origin: int, running: Integers) -> "SeriesRows":
        periods = self.end - origin
        origins = np.minimum(np.arange(periods, 0, -1), self._steps) / self._stride
        share = min(1, _EVAL_ROWS / (running[:periods] @ origins))
        note = f"The forecasts are scored on a sample of {percent(share)} of the series."
        notes = (note,) if share < 1 else ()
        return dataclasses.replace(self, first_origin=origin, series_share=share, notes=notes)

    def _time(self, period: int) -> int:
        return int(self._grid.time(np.array([period]))[0])

    def rows(self, part: pa.Table, role: FileRole) -> Iterator[pa.Table]:
        if not len(part):
            return
        settings = self.config.series
        panel = Panel.of(part, self.config.data, settings, self._grid, self.end)
        keys = values.hash_strings(panel.table[KEY].take(panel.first_rows).combine_chunks())
        origins = self._to_forecast(panel) if self.purpose == "predict" else self._past(panel, keys)
        size = _CELLS_AT_ONCE // (windows.width(settings) + 8 * self._steps) + 1
        for start in range(0, len(origins), size):
            some = origins[start : start + size]
            if (kept := self._kept(panel, keys, some)).any():
                yield self._table(panel, some, kept)

    def _to_forecast(self, panel: Panel) -> Integers:
        """With columns known ahead, a series that has ended gets no forecast."""
        series = np.arange(len(panel.first))
        if needed := [c for c in self._known_ahead if not self._is_static(c)]:
            series = series[panel.last > self.end - self._steps]
        origins = panel.cell(series, panel.origins[series])
        cells = (origins[:, np.newaxis] + 1 + np.arange(self._steps)).ravel()
        for column in needed:
            is_valid = panel.table[column.name].is_valid().to_numpy() | column.optional
            for cell in cells[(panel.rows[cells] < 0) | ~is_valid[panel.rows[cells]]][:1]:
                when = format_date(self._time(panel.cell_periods[cell]))
                raise InputError(
                    f"{self.config.data.place}: {panel.name(panel.latest_rows[cell])} has no "
                    f"{quote(column.name)} for {when}, and the model reads it ahead of time.\nAdd "
                    f"{count(self._steps, 'row')} after each series' last value, with it filled "
                    "in. If it cannot be known, move it from `features` to series.lagged, and "
                    "train again."
                )
        return origins

    def _is_static(self, column: Column) -> bool:
        return column.name in (*self.config.series.static, *self.config.data.entity)

    def _past(self, panel: Panel, keys: values.Hashes) -> Integers:
        """The samples go by hashes, so that next week's run makes this week's rows again."""
        series, periods = panel.cell_series, panel.cell_periods
        is_scored = (periods == self.first_origin) | (periods % self._stride == 0)
        is_scored &= (periods >= self.first_origin) & (periods >= panel.first[series])
        is_scored &= _chance(keys)[series] < self.series_share
        is_trained = (periods < self.first_origin) & (self.purpose == "train")
        is_trained &= _chance(keys[series], periods) < self.origin_share
        return np.flatnonzero((is_scored | is_trained) & (periods < panel.known_until[series]))

    def _kept(self, panel: Panel, keys: values.Hashes, origins: Integers) -> Mask:
        """`[origins, steps]`."""
        steps = np.arange(1, self._steps + 1)
        if self.purpose == "predict":
            return np.ones((len(origins), len(steps)), bool)
        periods, own = panel.cell_periods[origins, None], keys[panel.cell_series[origins], None]
        is_trained = periods + steps <= self.first_origin
        is_trained &= _chance(own, periods, steps) < self.step_share
        has_label = ~np.isnan(panel.labels[origins[:, np.newaxis] + steps])
        kept: Mask = has_label & (is_trained | (periods >= self.first_origin))
        return kept

    def _table(self, panel: Panel, origins: Integers, kept: Mask) -> pa.Table:
        data, settings = self.config.data, self.config.series
        cells = (origins[:, np.newaxis] + 1 + np.arange(self._steps))[kept]
        window, step = np.nonzero(kept)
        times = self._grid.time(panel.cell_periods[cells])
        past = panel.windows(panel.labels, origins, windows.width(settings))
        made = {
            name: np.broadcast_to(each, kept.shape)[kept]
            for name, each in windows.features(past, settings, self._steps).items()
        }
        made |= {part: CALENDAR[part](times).astype(float) for part in settings.calendar}

        def recent(name: str) -> Floats:
            return panel.windows(panel.values(name), origins, windows.RECENT)

        for name in settings.lagged:
            last = windows.against_mean(carried_forward(recent(name))[:, -1:], recent(name))
            made[names.lagged_name(name)] = last[window, 0]
        # A period with no row keeps the values before it. Were they missing, a model would learn
        # that from missing values the label is 0.
        first_rows = panel.first_rows[panel.cell_series[cells]]
        known = {name: panel.table[name].take(first_rows) for name in data.entity}
        for column in self._known_ahead:
            name = column.name
            rows = panel.latest_rows[origins[window] if self._is_static(column) else cells]
            known[name] = panel.table[name].take(rows)
            if (change := names.change_name(name)) in self.config.made_columns:
                now = numbers_of(known[name])[:, np.newaxis]
                made[change] = windows.against_mean(now, recent(name)[window])[:, 0]
        distinct, place = np.unique(times, return_inverse=True)
        key = panel.table[KEY].take(first_rows)
        columns: dict[str, Any] = {
            **known,
            data.time or "": pa.array(list(map(format_date, distinct.tolist()))).take(place),
            **{name: pa.array(each, from_pandas=True) for name, each in made.items()},
            TIME: self._grid.earliest_end(panel.cell_periods[origins])[window],
            ORDER: panel.table[ORDER].to_numpy()[first_rows] * self._steps + step,
        }
        if self.purpose != "predict":
            columns[data.label or ""] = panel.labels[cells]
            columns[names.SERIES] = pc.replace_substring(key, KEY_SEPARATOR, ", ")
        return pa.table(columns)


def _chance(keys: values.Hashes, *numbers: Integers) -> Floats:
    """Evenly spread over [0, 1), and the same for the same arguments."""
    mixed = keys
    for each in (*numbers, np.ones(1, np.int64)):
        mixed = (mixed ^ (mixed >> np.uint64(31)) ^ each.astype(np.uint64)) * _MULTIPLIER
    return of_hashes((mixed ^ (mixed >> np.uint64(29))) * _MULTIPLIER)
