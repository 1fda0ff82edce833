"""Reads a table, and divides its rows so that all those of one key can be loaded together.

Rows wait in Arrow files that have a record batch for each bucket of keys. A partition is some
neighbouring buckets of every file. So its size is chosen after the rows have been counted.
"""

import dataclasses
import functools
import os
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files
from tidegate.columns import values
from tidegate.columns.date import dates
from tidegate.config import Data
from tidegate.dataset.tally import Tally
from tidegate.records.dataset import NO_ZONE, Column
from tidegate.records.history import TimeFormat
from tidegate.sources import table_files
from tidegate.sources.formats.layout import BadRow
from tidegate.sources.reader import ColumnRequest, FileRole, Rows, Table
from tidegate.sources.stream import TableFile, TablePart
from tidegate.spellings import DAY

# The names in a header are trimmed, so these cannot clash with a user's column.
KEY = " key"
"""The key's columns as one string. Null if any of them is missing."""
KEY_SEPARATOR = "\x1f"
TIME = " time"
"""Seconds since 1970."""
ORDER = " order"
"""The row's place in its table."""

BUCKETS = 256
_ONLY_KEY = "all"
_SPILL_BYTES = 48 << 20


class Spill(NamedTuple):
    path: str
    sizes: npt.NDArray[np.int64]
    """The rows in each bucket."""
    first: int = 0
    """What to add to its rows' `ORDER`."""


@dataclass
class TableSummary(Tally):
    """What reading a table, or a part of one, has shown."""

    spills: list[Spill] = field(default_factory=list)
    days: Counter[int] = field(default_factory=Counter)
    """The rows on each day since 1970."""
    first: int = 1 << 62
    last: int = -(1 << 62)
    has_clock: bool = False
    """Whether any time is more than a date."""
    keyless: int = 0

    @property
    def end(self) -> int:
        """The end of the last day."""
        return (self.last // DAY + 1) * DAY

    @property
    def sizes(self) -> npt.NDArray[np.int64]:
        return sum((spill.sizes for spill in self.spills), np.zeros(BUCKETS, np.int64))

    def count_times(self, times: npt.NDArray[np.int64]) -> None:
        days, counts = np.unique(times // DAY, return_counts=True)
        self.days.update(dict(zip(days.tolist(), counts.tolist(), strict=True)))
        self.first, self.last = (
            int(times.min(initial=self.first)),
            int(times.max(initial=self.last)),
        )
        self.has_clock |= bool((times % DAY).any())

    def add(self, other: "TableSummary") -> None:
        """The other's rows come after these."""
        self.spills += [spill._replace(first=self.rows) for spill in other.spills]
        super().add(other)
        self.days.update(other.days)
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.has_clock |= other.has_clock
        self.keyless += other.keyless


@dataclass(frozen=True)
class Source:
    """A table, and what to keep of it."""

    data: Data
    """Its files are `data.train`."""
    request: ColumnRequest
    keys: tuple[str, ...]
    time: str | None = None
    keeps_all: bool = False
    """Whether to keep the rows that have no key, and the columns that were not asked for."""
    role: FileRole = "train"

    def with_formats(self, zone: str | None = None) -> "Source":
        """Asks for the keys and the time too, and infers formats. Dates are moved into `zone`."""
        columns = {column.name: column for column in self.request.columns}
        if self.time:
            asked = columns.get(self.time) or Column(name=self.time, type="date")
            columns[self.time] = asked.model_copy(update={"type": "date"})
        if zone:
            dated = (name for name, column in columns.items() if column.type == "date")
            columns |= {n: columns[n].model_copy(update={"zone": zone}) for n in dated}
        kept = (*self.request.kept, *self.keys)
        request = dataclasses.replace(self.request, columns=tuple(columns.values()), kept=kept)
        table = Table.open(table_files.paths(self.data.sources)[0], self.data, request)
        typed = tuple(map(table.with_format, request.columns))
        return dataclasses.replace(self, request=dataclasses.replace(request, columns=typed))

    @property
    def time_format(self) -> TimeFormat:
        for column in (column for column in self.request.columns if column.name == self.time):
            zone = None if column.zone == NO_ZONE else column.zone
            return TimeFormat(date_order=column.date_order, zone=zone)
        return TimeFormat()

    def as_trained(self, trained: TimeFormat) -> "Source":
        """Its times are moved to that zone, and have that order unless they show their own."""
        own = self.time_format
        update = {"date_order": own.date_order or trained.date_order}
        update |= {"zone": trained.zone} if trained.zone else {}
        columns = tuple(
            column.model_copy(update=update) if column.name == self.time else column
            for column in self.request.columns
        )
        return dataclasses.replace(self, request=dataclasses.replace(self.request, columns=columns))

    def files(self) -> list[TableFile]:
        paths = table_files.paths(self.data.sources)
        return [TableFile(self.role, path, self.data, self.request) for path in paths]

    def spill(self, part: TablePart, scratch: str) -> TableSummary:
        found, waiting = TableSummary(part.path), []
        for rows in found.good_rows(part.rows(), self.data.max_bad_rows):
            waiting.append(self._table(part, rows, found))
            if sum(table.nbytes for table in waiting) > _SPILL_BYTES:
                found.spills.append(spill(pa.concat_tables(waiting), scratch))
                waiting = []
        if waiting:
            found.spills.append(spill(pa.concat_tables(waiting), scratch))
        return found

    def _table(self, part: TablePart, rows: Rows, found: TableSummary) -> pa.Table:
        text = {name: rows.text[rows.header_names[name]] for name in self.request.kept}
        if self.keeps_all:
            taken = {*rows.header_names.values(), *part.layout.unnamed}
            text |= {name: column for name, column in rows.text.items() if name not in taken}
        table = pa.table(text | rows.typed)
        is_one = not (self.keys or self.keeps_all)
        keys = key_of(pa.table(text), self.keys, len(table))
        table = table.append_column(KEY, keys.fill_null(_ONLY_KEY) if is_one else keys)
        if self.time:
            table = table.append_column(TIME, dates.seconds(rows.typed[self.time]))
            undated = rows.lines[table[TIME].is_null().to_numpy()]
            found.bad += [self._undated(part, n) for n in undated[: self.data.max_bad_rows + 1]]
            table = table.filter(table[TIME].is_valid()) if len(undated) else table
            found.count_times(table[TIME].to_numpy())
        if not self.keeps_all and table[KEY].null_count:
            found.keyless += table[KEY].null_count
            table = table.filter(table[KEY].is_valid())
        found.rows += len(table)
        return table.append_column(ORDER, pa.array(np.arange(found.rows - len(table), found.rows)))

    def _undated(self, part: TablePart, line: int) -> BadRow:
        message = f"{part.layout.place(line, self.time)}: the time is missing."
        return BadRow(path=part.path, line=line, message=message, cure="Fill it in", text="")


def key_of(table: pa.Table, columns: Sequence[str], rows: int) -> pa.Array:
    """Keys are compared as categories are, so 17 and 17.0 are one, and 017 is another."""
    if not columns:
        return pa.nulls(rows, pa.string())

    def spelt(name: str) -> pa.Array:
        coded = values.as_text(table[name].combine_chunks()).dictionary_encode()
        return values.as_categories(values.without_markers(coded.dictionary)).take(coded.indices)

    return functools.reduce(
        lambda key, more: pc.binary_join_element_wise(key, more, KEY_SEPARATOR), map(spelt, columns)
    )


def spill(table: pa.Table, scratch: str) -> Spill:
    hashes = values.hash_strings(table[KEY].combine_chunks())
    # Rows without a key match nothing, so they may lie anywhere.
    buckets = (np.where(hashes, hashes, np.arange(len(table), dtype=np.uint64)) % BUCKETS).astype(
        int
    )
    sizes = np.bincount(buckets, minlength=BUCKETS)
    order = np.argsort(buckets, kind="stable")
    columns = [column.combine_chunks().take(order) for column in table.columns]
    rows = pa.record_batch(columns, table.column_names)
    path = os.path.join(scratch, "spills", f"{uuid.uuid4().hex}.arrow")
    with files.open_write(path) as stream, pa.ipc.new_file(stream, rows.schema) as writer:
        for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
            writer.write_batch(rows.slice(stop - size, size))
    return Spill(path, sizes)


def divide(sizes: npt.NDArray[np.int64], most: int) -> Iterator[range]:
    """Runs of buckets with at most so many rows, or else of one bucket."""
    start = 0
    while start < len(sizes):
        stop = start + max(1, int(np.searchsorted(np.cumsum(sizes[start:]), most, "right")))
        yield range(start, stop)
        start = stop


def load(spills: Sequence[Spill], buckets: range) -> pa.Table:
    """The rows of each key are in their table's order."""
    return pa.concat_tables([load_one(each, buckets) for each in spills], promote=True)


def load_one(spill: Spill, buckets: range) -> pa.Table:
    with files.open_read(spill.path) as stream:
        stored = pa.ipc.open_file(stream)
        table = pa.Table.from_batches(map(stored.get_batch, buckets)).combine_chunks()
    place = table.column_names.index(ORDER)
    return table.set_column(place, ORDER, pc.add(table[ORDER], spill.first))
