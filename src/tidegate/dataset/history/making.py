"""Reads the tables, makes the rows, and adds each related table's columns to them.

One job reads, and one more runs for each different key that the tables are matched by. A worker
holds one partition of the events at a time, so memory does not grow with the data.
"""

import dataclasses
import functools
import itertools
import operator
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tidegate import files, names
from tidegate.columns.date import dates
from tidegate.config import Config, features
from tidegate.config.aggregates import ALL
from tidegate.config.data import seconds_in
from tidegate.config.related import Related, joined_column
from tidegate.dataset import tally
from tidegate.dataset.history import coverage, partitions
from tidegate.dataset.history.events import Events
from tidegate.dataset.history.partitions import (
    KEY,
    KEY_SEPARATOR,
    ORDER,
    TIME,
    Source,
    Spill,
    TableSummary,
)
from tidegate.dataset.history.rows import CHUNK_ROWS, GivenRows, Purpose, RowMaker, Snapshots
from tidegate.dataset.history.series.maker import SeriesRows
from tidegate.errors import InputError, did_you_mean
from tidegate.records.history import Join, MadeTable, TimeFormat
from tidegate.sources import reader, table_files
from tidegate.sources.reader import ColumnRequest, FileRole
from tidegate.sources.stream import TableFile, TablePart
from tidegate.spellings import DAY
from tidegate.wording import count, first_lines, percent, quote, some

_PARTITION_ROWS = 1 << 19
_MOST_NOTES = 10
_FEW_MATCHED = 0.5


class Each(Protocol):
    """Calls `work` on each item, or on each part that `divide` makes of one, as `run_each` does."""

    def __call__(
        self,
        name: str,
        work: Callable[[Any], Any],
        items: Iterable[Any],
        divide: Callable[[Any], Iterable[Any]] | None = None,
    ) -> Iterable[Any]: ...


def in_process(
    name: str,
    work: Callable[[Any], Any],
    items: Iterable[Any],
    divide: Callable[[Any], Iterable[Any]] | None = None,
) -> Iterable[Any]:
    return map(work, itertools.chain.from_iterable(map(divide, items)) if divide else items)


def maker_of(config: Config, purpose: Purpose, at: int | None = None) -> RowMaker:
    if config.data.predict:
        return Snapshots(config, purpose, at)
    if at is not None and purpose == "predict":
        raise InputError("--at is for a job with data.predict. Here each row has its own time.")
    return SeriesRows(config, purpose, at) if config.data.forecast else GivenRows(config, purpose)


@dataclass(frozen=True)
class Tables:
    """Every table of a job, read and waiting in a scratch folder."""

    own: dict[FileRole, TableSummary]
    related: dict[str, TableSummary]
    keys: dict[str, tuple[str, ...]]
    """The columns of a row that each related table is matched by."""
    scratch: str
    time: TimeFormat


def read(maker: RowMaker, scratch: str, each: Each, trained: TimeFormat | None = None) -> Tables:
    config, own = maker.config, maker.sources()
    data, outcome = config.data, config.data.outcome
    asked = [outcome.aggregate.column] if outcome else []
    _require_columns("data", own[0], {"entity": data.entity, "time": [data.time], "predict": asked})
    keys = {name: _keys(name, config, own[0]) for name in config.related}
    own = [_with_keys(source, keys.values()) for source in own]
    others = {
        name: _source(name, table, config, tuple(keys[name].values()))
        for name, table in config.related.items()
        if table.source
    }
    first = own[0].with_formats().as_trained(trained or TimeFormat())
    time = first.time_format
    sources = [first, *(each.with_formats(time.zone) for each in (*own[1:], *others.values()))]
    found = [TableSummary() for _ in sources]
    items = [(number, file) for number, source in enumerate(sources) for file in source.files()]
    for number, part in each("Read", functools.partial(_spill, sources, scratch), items, _parts):
        found[number].add(part)
        tally.check_bad_row_limit(config.data, found[number].bad)
    for source, summary in zip(sources, found, strict=True):
        if summary.keyless and not summary.rows:
            raise InputError(f"{source.data.place}: no row has a {some(source.keys)}. Fill it in.")
        if not summary.rows:
            raise reader.no_rows(source.data.place)
    related = dict(zip(others, found[len(own) :], strict=True))
    return Tables(
        {source.role: summary for source, summary in zip(own, found, strict=False)},
        {name: related.get(name, found[0]) for name in config.related},
        {name: tuple(matched) for name, matched in keys.items()},
        scratch,
        time,
    )


def _keys(name: str, config: Config, own: Source) -> dict[str, str]:
    """For each column of a row that the table is matched by, the table's own. Entities' first."""
    data, keys = config.data, config.related[name].keys(config.data)
    held = _header(own) if own.keeps_all else data.entity
    if lacking := keys.keys() - names.match(keys, held).keys():
        if list(keys) != list(keys.values()) or len(keys) != len(data.entity):
            raise InputError(
                f"related.{name}.by: the rows have no column {quote(min(lacking))}. They have "
                f"{some(held, 20)}.\nWrite it as {{the row's column: this table's}}."
            )
        keys = dict(zip(data.entity, keys, strict=True))  # The table's own name for the entity.
    spelt = names.match(keys, data.entity)
    keys = {spelt.get(column, column): theirs for column, theirs in keys.items()}
    return {column: keys[column] for column in (*data.entity, *sorted(keys)) if column in keys}


def _with_keys(source: Source, keys: Iterable[Iterable[str]]) -> Source:
    kept = (*source.request.kept, *itertools.chain.from_iterable(keys))
    return dataclasses.replace(source, request=dataclasses.replace(source.request, kept=kept))


def _source(name: str, table: Related, config: Config, keys: tuple[str, ...]) -> Source:
    request = ColumnRequest(features.columns(table.read))
    source = Source(table.as_data(config.data), request, keys, table.time)
    needed = [column.name for column in request.columns if not column.optional]
    read_by = "aggregates" if table.has_events else "features"
    _require_columns(f"related.{name}", source, {"by": keys, "time": [table.time], read_by: needed})
    return source


def _header(source: Source) -> tuple[str, ...]:
    expected = [*source.keys, *source.request.names()]
    return table_files.sniff(table_files.paths(source.data.sources)[0], source.data, expected).names


def _require_columns(
    section: str, source: Source, settings: Mapping[str, Iterable[str | None]]
) -> None:
    header = _header(source)
    for setting, columns in settings.items():
        for name in (name for name in columns if name and not names.match([name], header)):
            hint = did_you_mean(name, header) or f" It has {some(header, 20)}."
            raise InputError(
                f"{source.data.place}: there is no column {quote(name)}.{hint}\n"
                f"Correct {section}.{setting}, or the file."
            )


def _parts(item: tuple[int, TableFile]) -> Iterator[tuple[int, TablePart]]:
    return ((item[0], part) for part in item[1].parts())


def _spill(
    sources: Sequence[Source], scratch: str, item: tuple[int, TablePart]
) -> tuple[int, TableSummary]:
    return item[0], sources[item[0]].spill(item[1], scratch)


@dataclass
class _Matches:
    """How well the keys of a related table and those of the rows agree."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    later: Counter[str] = field(default_factory=Counter)
    """As in `Join`, but counts."""

    @classmethod
    def total(cls, parts: Iterable["_Matches"]) -> "_Matches":
        whole = cls()
        for part in parts:
            whole.counts += part.counts
            whole.examples |= part.examples
            whole.later += part.later
        return whole

    @property
    def join(self) -> Join:
        rows = self.counts["rows"]
        later = {name: count / rows for name, count in self.later.items()}
        return Join(matched=self.counts["matched"] / rows, later=later)


@dataclass
class _Done:
    role: FileRole
    rows: int = 0
    entities: int = 0
    spills: list[Spill] = field(default_factory=list)
    matches: dict[str, _Matches] = field(default_factory=dict)


class _Lookup:
    """One partition of a related table."""

    def __init__(self, name: str, table: Related, part: pa.Table) -> None:
        self.name, self.table, self.part = name, table, part
        self.events = Events(part) if table.has_events else None
        self.keys = self.events.keys if self.events else part[KEY].combine_chunks()
        self.matches, self._is_used = _Matches(), np.zeros(len(self.keys), bool)
        if not self.events and len(self.keys.unique()) < len(self.keys):
            self._refuse_repeated_key()

    def _refuse_repeated_key(self) -> None:
        counts = self.keys.value_counts()
        first = counts.filter(pc.greater(counts.field("counts"), 1))[0].as_py()
        raise InputError(
            f"{self.table.source}: {first['counts']:,} rows have the key {_shown(first['values'])},"
            " and a table that is joined needs one row for each.\nRemove the repeats or, if the "
            f"rows are events, name their time in related.{self.name}.time."
        )

    def columns(self, rows: pa.Table) -> Iterator[tuple[str, pa.Array]]:
        found = pc.index_in(rows[KEY], value_set=self.keys).combine_chunks()
        self._count(rows, found)
        if self.events:
            yield from self._aggregates(self.events, rows)
            return
        for name, feature in self.table.read.items():
            column = self.part[name].combine_chunks().take(found)
            if feature.type == "date":
                age = pc.subtract(rows[TIME].combine_chunks(), dates.seconds(column))
                self.matches.later[name] += pc.sum(pc.less(age, 0)).as_py() or 0
                # A date that is still to come was not known then, as far as anything shows.
                column = pc.if_else(pc.greater(age, 0), pc.divide(age.cast("double"), DAY), None)
            yield joined_column(self.name, name, feature)[0], column

    def _aggregates(self, events: Events, rows: pa.Table) -> Iterator[tuple[str, pa.Array]]:
        entities, now = events.numbers_of(rows[KEY].combine_chunks()), rows[TIME].to_numpy()
        until = now - seconds_in(self.table.delay or "0d")
        ranges = functools.cache(functools.partial(events.before, entities, until))
        for aggregate, window in self.table.windows():
            yield (
                aggregate.name(self.name, window),
                events.aggregate(aggregate, ranges(window), now),
            )

    def _count(self, rows: pa.Table, found: pa.Array) -> None:
        self._is_used[found.drop_null().to_numpy()] = True
        counts, examples = self.matches.counts, self.matches.examples
        counts.update(rows=len(found), matched=len(found) - found.null_count)
        counts["keys"], counts["used"] = len(self.keys), int(self._is_used.sum())
        unmatched = {
            "rows": rows[KEY].filter(found.is_null()).drop_null(),
            "keys": self.keys.filter(pa.array(~self._is_used)),
        }
        examples |= {side: keys[0].as_py() for side, keys in unmatched.items() if len(keys)}


@dataclass(frozen=True)
class _Pass:
    """Adds the columns of the tables that share one key."""

    maker: RowMaker
    is_first: bool
    spills: Mapping[FileRole, Sequence[Spill]]
    related: Mapping[str, Sequence[Spill]]
    next_keys: tuple[str, ...] | None
    """None in the last pass, which writes the table."""
    scratch: str
    folder: str

    def run(self, item: tuple[FileRole, range]) -> _Done:
        (role, buckets), tables = item, self.maker.config.related
        lookups = [
            _Lookup(name, tables[name], partitions.load(spills, buckets))
            for name, spills in self.related.items()
        ]
        done = _Done(role, matches={each.name: each.matches for each in lookups})

        def made() -> Iterator[pa.Table]:
            for rows in filter(len, self._rows(buckets, done)):
                done.rows += len(rows)
                added = (column for each in lookups for column in each.columns(rows))
                # A model reads float32. The rows' own columns of these names make way.
                columns = {n: c.cast("float32") if c.type == "double" else c for n, c in added}
                yield pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)

        if self.next_keys is None:
            path = os.path.join(self.folder, role, f"part-{buckets.start:03}.parquet")
            _write(path, made(), keeps_order=self.maker.purpose == "predict")
        else:
            keyed = (_keyed(rows, self.next_keys) for rows in made())
            done.spills = [partitions.spill(rows, self.scratch) for rows in keyed]
        return done

    def _rows(self, buckets: range, done: _Done) -> Iterator[pa.Table]:
        role = done.role
        if not self.is_first:
            return (partitions.load_one(spill, buckets) for spill in self.spills[role])
        part = partitions.load(self.spills[role], buckets)
        done.entities = pc.count_distinct(part[KEY]).as_py()
        made, entity = self.maker.rows(part, role), self.maker.config.data.entity
        return (rows if KEY in rows.column_names else _keyed(rows, entity) for rows in made)


def _keyed(rows: pa.Table, columns: Sequence[str]) -> pa.Table:
    others = rows.select([name for name in rows.column_names if name != KEY])
    return others.append_column(KEY, partitions.key_of(rows, columns, len(rows)))


def _write(path: str, tables: Iterator[pa.Table], keeps_order: bool) -> None:
    if (first := next(tables, None)) is None:
        return
    hidden = {KEY, TIME} if keeps_order else {KEY, TIME, ORDER}
    kept = [name for name in first.column_names if name not in hidden]
    schema = first.select(kept).schema
    with files.open_write(path) as stream, parquet.ParquetWriter(stream, schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.select(kept), CHUNK_ROWS // 2)


def make(
    maker: RowMaker, tables: Tables, folder: str, each: Each, buckets: int = partitions.BUCKETS
) -> MadeTable:
    """Writes the table into `folder`. Fewer `buckets` give a sample of the entities."""
    config = maker.config
    logs = {name: log for name, log in tables.related.items() if config.related[name].has_events}
    maker = maker.placed(tables.own, max((log.end for log in logs.values()), default=None))
    keys = list(dict.fromkeys([config.data.entity, *tables.keys.values()]))
    spills = {role: own.spills for role, own in tables.own.items()}
    done: list[_Done] = []
    for number, (key, next_keys) in enumerate(itertools.zip_longest(keys, keys[1:])):
        related = {n: log.spills for n, log in tables.related.items() if tables.keys[n] == key}
        work = _Pass(maker, not number, spills, related, next_keys, tables.scratch, folder)
        items = _partitions(work, buckets if work.is_first else partitions.BUCKETS)
        done += (passed := list(each(f"Make{number or ''}", work.run, items)))
        spills = {role: [s for d in passed if d.role == role for s in d.spills] for role in spills}
    if not (rows := sum(part.rows for part in passed)):
        raise InputError(
            f"{config.data.place}: no entity has an event within data.active of the time to "
            "predict for.\nGive newer events, or another time."
        )
    problems = {
        name: problem
        for name, log in logs.items()
        if maker.newest is not None
        if (
            problem := coverage.problem(
                name, config.related[name], log, _needed(maker, log, tables)
            )
        )
    }
    warnings = [*maker.notes, *_reading_notes(maker, tables), *_late_starts(maker, logs)]
    warnings += (warning for name, log in logs.items() for warning in coverage.holes(name, log))
    matches = {
        name: _Matches.total(part.matches[name] for part in done if name in part.matches)
        for name, table in config.related.items()
        if table.source
    }
    for name, found in matches.items():
        warnings += _check_keys(name, found, stops=maker.purpose == "train")
    # A forecast's rows are a sample, whose size would not show that its file was cut short.
    sampled = {"data.train": tables.own["train"]} if config.data.forecast else {}
    return MadeTable(
        rows=rows,
        entities=sum(part.entities for part in done if part.role == "train"),
        columns=tuple(config.made_columns),
        about=tuple(filter(None, [*config.data.entity, config.data.time])),
        related={name: log.rows for name, log in (tables.related | sampled).items()},
        time=tables.time,
        joins={name: found.join for name, found in matches.items() if name not in logs},
        problems=problems,
        cut=maker.cut,
        warnings=tuple(warnings),
    )


def _needed(maker: RowMaker, log: TableSummary, tables: Tables) -> int:
    """Labels are made from the job's own events, up to their end."""
    assert maker.newest is not None
    return log.end if log is tables.own["train"] and maker.purpose == "train" else maker.newest


def _partitions(work: _Pass, buckets: int) -> Iterator[tuple[FileRole, range]]:
    for role, own in work.spills.items():
        sizes = (spill.sizes for spills in (own, *work.related.values()) for spill in spills)
        total = functools.reduce(operator.add, sizes, np.zeros(partitions.BUCKETS, np.int64))
        yield from ((role, each) for each in partitions.divide(total[:buckets], _PARTITION_ROWS))


def _late_starts(maker: RowMaker, logs: Mapping[str, TableSummary]) -> Iterator[str]:
    if maker.purpose == "train" or maker.newest is None:
        return
    for name, log in logs.items():
        table = maker.config.related[name]
        active = [] if table.source else [maker.config.data.active or ALL]
        windows = [*(window for _, window in table.windows()), *active]
        yield from coverage.late_start(name, windows, log, maker.newest)


def _reading_notes(maker: RowMaker, tables: Tables) -> Iterator[str]:
    config, is_input = maker.config, maker.purpose != "train"
    own = {"the input" if is_input else f"data.{role}": each for role, each in tables.own.items()}
    others = {name: tables.related[name] for name, each in config.related.items() if each.source}
    for name, summary in (own | others).items():
        yield from first_lines(summary.notes, _MOST_NOTES, " notes like these")
        if summary.bad:
            yield tally.set_aside_note(summary.bad, f"of {name} left out")
        if summary.keyless:
            keys = some(tables.keys.get(name, config.data.entity))
            yield f"Skipped {count(summary.keyless, 'row')} of {name} with no {keys}."
        if summary.unlabelled:
            yield f"Skipped {count(summary.unlabelled, 'row')} with no label."


def _check_keys(name: str, matches: _Matches, stops: bool) -> Iterator[str]:
    """A table may cover few of the rows, or the rows little of it. Both at once is suspect.

    A few rows to be scored may all be of new entities, so only training stops.
    """
    counts, examples, matched = matches.counts, matches.examples, matches.join.matched
    if max(matched, counts["used"] / max(counts["keys"], 1)) >= _FEW_MATCHED:
        return
    sides = {"rows": "The rows have keys such as", "keys": "The table has keys such as"}
    shown = "".join(
        f" {sides[side]} {_shown(examples[side])}." for side in sides if side in examples
    )
    cure = f"Spell them alike, or correct related.{name}.by."
    if stops and not matched:
        raise InputError(f"related.{name}: none of its keys matches a row's.{shown}\n{cure}")
    yield f"Only {percent(matched)} of the rows have a match in {name}.{shown} {cure}"


def _shown(key: str) -> str:
    return ", ".join(map(quote, key.split(KEY_SEPARATOR)))
