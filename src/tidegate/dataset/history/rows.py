"""The rows to be predicted: those that the user gives, or snapshots of a log of events."""

import dataclasses
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config import Config, features
from tidegate.config.aggregates import ALL, Outcome, in_words
from tidegate.config.data import seconds_in
from tidegate.config.related import Related
from tidegate.dataset.history.events import Events, Integers
from tidegate.dataset.history.partitions import ORDER, TIME, Source, TableSummary
from tidegate.dataset.splits import format_date
from tidegate.errors import InputError
from tidegate.records.dataset import Column
from tidegate.sources.reader import ColumnRequest, FileRole
from tidegate.spellings import DAY
from tidegate.wording import count

Purpose = Literal["train", "predict", "monitor"]
Summaries = Mapping[FileRole, TableSummary]

CHUNK_ROWS = 1 << 17
# Snapshots count from a Monday, so that next week's run makes this week's rows again.
_FIRST_MONDAY = 4 * DAY
# The last day of a log may be only partly there. A label may lack this share of its horizon.
_UNSEEN_SHARE = 0.02
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class RowMaker(ABC):
    config: Config
    """Its `data.train` is the command's input, unless the purpose is to train."""
    purpose: Purpose
    at: int | None = None
    """The time that `predict` was given."""
    newest: int | None = None
    """The time of the newest row, once it is placed."""
    notes: tuple[str, ...] = ()
    cut: tuple[float, float] | None = None
    """As in `MadeTable`."""

    @abstractmethod
    def sources(self) -> list[Source]:
        """What to read: one source, or one for each role."""

    @abstractmethod
    def placed(self, own: Summaries, end: int | None) -> "RowMaker":
        """Decides the rows' times. `end` is that of the newest related event."""

    @abstractmethod
    def rows(self, part: pa.Table, role: FileRole) -> Iterator[pa.Table]:
        """From all that the source has of some entities. Each row has a `TIME` and an `ORDER`."""

    @property
    @abstractmethod
    def shown(self) -> tuple[str, ...]:
        """The columns that say what a prediction is about."""

    @property
    def horizon(self) -> int:
        return seconds_in(self.config.data.horizon or "0d")


@dataclass(frozen=True)
class GivenRows(RowMaker):
    """The rows of a file, less those whose outcome cannot be known yet."""

    latest: tuple[tuple[FileRole, int], ...] = ()
    """The latest time that a row of each role may have."""

    def sources(self) -> list[Source]:
        data, made = self.config.data, self.config.made_columns
        columns = tuple(c for c in features.columns(self.config.features) if c.name not in made)
        request = ColumnRequest(columns, label_optional=True)
        if self.purpose != "predict":
            # The newest rows, which a horizon leaves out, need no label.
            optional = self.purpose == "monitor" or bool(data.horizon)
            request = dataclasses.replace(request, label=data.label, label_optional=optional)
        own = Source(data, request, data.entity, data.time, keeps_all=True)
        if not data.eval:
            return [own]
        held_out = data.model_copy(update={"train": data.eval})
        return [own, dataclasses.replace(own, data=held_out, role="eval")]

    @property
    def shown(self) -> tuple[str, ...]:
        data = self.config.data
        return (*data.entity, *filter(None, [data.time])) if data.entity else ()

    def placed(self, own: Summaries, end: int | None) -> "GivenRows":
        data, train = self.config.data, own["train"]
        newest = max(each.last for each in own.values()) if data.time else None
        if self.purpose != "train" or not data.horizon:
            return dataclasses.replace(self, newest=newest)
        # Nothing that the data holds was known later than its newest row or event.
        known = max(end or train.end, *(each.end for each in own.values()))
        if "eval" in own and own["eval"].first >= train.last:
            known = min(known, own["eval"].first)
        latest = known - self.horizon
        if latest < train.first:
            raise InputError(
                f"{data.place}: no row's outcome can be known by {format_date(known)}, where the "
                f"data ends or data.eval begins: the oldest row is of {format_date(train.first)}, "
                f"and data.horizon is {data.horizon}.\nAdd older rows, or shorten the horizon."
            )
        note = (
            f"Left out the rows after {format_date(latest)}, whose outcome cannot be known by "
            f"{format_date(known)}: data.horizon is {data.horizon}."
        )
        return dataclasses.replace(
            self,
            newest=newest if "eval" in own else min(train.last, latest),
            latest=(("train", latest),),
            notes=(note,) if train.last > latest else (),
        )

    def rows(self, part: pa.Table, role: FileRole) -> Iterator[pa.Table]:
        if (latest := dict(self.latest).get(role)) is not None:
            part = part.filter(pc.less_equal(part[TIME], latest))
            self._require_labels(part)
        for start in range(0, len(part), CHUNK_ROWS):
            yield part.slice(start, CHUNK_ROWS)

    def _require_labels(self, part: pa.Table) -> None:
        """Here the user's file can still be named. With other settings, ExampleGen counts them."""
        data, times = self.config.data, part[TIME].filter(part[self.config.data.label].is_null())
        if len(times) and data.unlabelled == "stop" and not data.max_bad_rows:
            raise InputError(
                f"{data.place}: a row of {format_date(times[0].as_py())} has no label, though its "
                f"horizon of {data.horizon} has passed.\nFill it in, or set data.unlabelled: skip."
            )


@dataclass(frozen=True)
class Snapshots(RowMaker):
    """A row for each entity that is active at each of some times."""

    times: tuple[int, ...] = ()
    known: int = 0
    """The time up to which all events are in."""

    @property
    def _outcome(self) -> Outcome:
        return Outcome.parse(self.config.data.predict or "")

    @property
    def _own(self) -> Related:
        tables = self.config.related.values()
        return next((each for each in tables if each.source is None), Related())

    def sources(self) -> list[Source]:
        data, read = self.config.data, {c.name: c for c in features.columns(self._own.read)}
        name = self._outcome.aggregate.column
        if name and read.setdefault(name, Column(name=name, type="number")).type != "number":
            raise InputError(f'data.predict needs "{name}" to be a number. Read it as one.')
        request = ColumnRequest(tuple(read.values()))
        return [Source(data, request, data.entity, data.time)]

    @property
    def shown(self) -> tuple[str, ...]:
        return self.config.data.entity

    def placed(self, own: Summaries, end: int | None) -> "Snapshots":
        log, data = own["train"], self.config.data
        known = known_until(log, self.horizon) - seconds_in(self._own.delay or "0d")
        every, latest = seconds_in(data.every or ""), known - self.horizon
        # A weekly run is to find new labels each time, however far apart the other snapshots are.
        last, newest = (latest - (latest - _FIRST_MONDAY) % n for n in (every, min(every, 7 * DAY)))
        if self.purpose == "predict":
            times = [log.end if self.at is None else self.at]
        elif self.purpose == "monitor":
            times = [newest, log.end] if newest > log.first else [log.end]
        else:
            times = list(range(last, log.first + self._warm_up(log), -every))[::-1]
            self._require_enough(log, len(times), every)
            times += [newest] if newest > last else []
        return dataclasses.replace(self, times=tuple(times), known=known, newest=times[-1])

    def _warm_up(self, log: TableSummary) -> int:
        """At the start of a log every entity looks new, and every window is cut short."""
        windows = (window for _, window in self._own.windows() if window != ALL)
        lengths = [w for w in (*windows, self.config.data.active or "") if not w.isdigit()]
        return min(max(map(seconds_in, lengths)), (log.end - log.first - self.horizon) // 5)

    def _require_enough(self, log: TableSummary, snapshots: int, every: int) -> None:
        data = self.config.data
        # One for each split, and those in the two gaps between them.
        if snapshots < 1 + 2 * (apart := -(-self.horizon // every)):
            days = (self.horizon + (2 * apart + 1) * every * 5 // 4) // DAY + 1
            raise InputError(
                f"{data.place}: there is too little history for a horizon of "
                f"{in_words(data.horizon or '')}. The events run from {format_date(log.first)} to "
                f"{format_date(log.last)}, and three splits that are a horizon apart need about "
                f"{count(days, 'day')}.\nAdd older events, or shorten data.horizon."
            )

    def rows(self, part: pa.Table, role: FileRole) -> Iterator[pa.Table]:
        events, data, step = Events(part), self.config.data, CHUNK_ROWS // len(self.times) + 1
        active, delay = seconds_in(data.active or ""), seconds_in(self._own.delay or "0d")
        spelt = np.array([format_date(time) for time in self.times], object)
        for start in range(0, len(events.keys), step):
            some = np.arange(start, min(start + step, len(events.keys)))
            entities, snapshot = (grid.ravel() for grid in np.meshgrid(some, range(len(spelt))))
            times = np.array(self.times)[snapshot]
            recent = events.between(entities, times - delay - active, times - delay)
            kept = recent.sizes > 0
            entities, times = entities[kept], times[kept]
            firsts = events.table.take(events.entities.searchsorted(entities))
            columns: dict[str | None, Any] = {name: firsts[name] for name in (*data.entity, ORDER)}
            columns |= {data.time: pa.array(spelt[snapshot[kept]], pa.string()), TIME: times}
            if self.purpose != "predict":
                columns[data.label] = self._labels(events, entities, times)
            table = pa.table(columns)
            yield table.filter(table[data.label].is_valid()) if self.purpose == "train" else table

    def _labels(self, events: Events, entities: Integers, times: Integers) -> pa.Array:
        """Null where the horizon has not passed, or there is nothing to take a mean of."""
        outcome, ends = self._outcome, times + self.horizon
        ahead = events.aggregate(outcome.aggregate, events.between(entities, times, ends), ends)
        numbers, is_unknown = ahead.to_numpy(zero_copy_only=False), ends > self.known
        if outcome.comparison is None:
            return pa.array(np.where(is_unknown, np.nan, numbers), from_pandas=True)
        # A sum of 0.1 and 0.2 is 0.3, and one of a payment and its refund is 0.
        holds = _COMPARISONS[outcome.comparison](numbers.round(6), round(outcome.threshold, 6))
        holds &= ~np.isnan(numbers)  # With no events, a mean neither equals a number nor differs.
        return pa.array(np.where(holds, "true", "false"), pa.string(), mask=is_unknown)


def known_until(log: TableSummary, horizon: int) -> int:
    return min(log.end, log.last + int(_UNSEEN_SHARE * horizon)) if log.has_clock else log.end
