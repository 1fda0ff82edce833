"""Which files and rows of a table a run reads, and how it reads their columns.

`data.window` keeps only the rows within some time of the newest date. With `data.max_age`, a job
whose source has stopped fails, and is not mistaken for one with nothing to do.
"""

import contextlib
import dataclasses
import datetime
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.date import dates
from tidegate.config import Config, Data, features
from tidegate.config.data import seconds_in
from tidegate.dataset import splits
from tidegate.errors import InputError
from tidegate.records.dataset import Column
from tidegate.sources import stream, table_files
from tidegate.sources.formats.layout import Span
from tidegate.sources.reader import ColumnRequest, FileRole, Table
from tidegate.sources.stream import TableFile, TablePart
from tidegate.spellings import DAY
from tidegate.targets import TARGETS
from tidegate.targets.base import Target
from tidegate.wording import quote, some

_MANY_ENTITIES = 100

MapFiles = Callable[[Callable[[str], float | None], list[str]], Iterable[float | None]]


@dataclass(frozen=True)
class Window:
    column: Column
    after: float
    """Seconds since 1970."""
    paths: tuple[str, ...]
    """The training files, less those that end before the window."""

    def holds(self, iso: pa.Array) -> pa.Array:
        """A row without a date would never grow old, so it is outside."""
        return pc.greater(dates.seconds(iso), self.after).fill_null(False)


@dataclass(frozen=True)
class TableIngestion:
    """How a table is read. All workers share it."""

    data: Data
    columns: tuple[Column, ...]
    """The columns that features read."""
    split_by: Column | None = None
    header: tuple[str, ...] = ()
    """The first training file's names, under which columns that no feature reads are stored."""
    window: Window | None = None
    added: tuple[str, ...] = ()
    """Columns that are newer than the served model's record of its rows."""
    label_column: Column | None = None
    """With the decimal mark of the training data, if the label is a number."""
    entities: int = 0
    """How many there are, if the History step has counted them."""
    cut: splits.Cut | None = None
    """If that step has made the rows for one."""
    only_counts: bool = False
    """Whether rows may fall in any split, which saves hashing them."""

    @classmethod
    def prepare(
        cls,
        data: Data,
        columns: Sequence[Column],
        added: Sequence[str] = (),
        map_files: MapFiles = map,
    ) -> "TableIngestion":
        """Infers formats from the start of the training data. A window needs all its dates read."""
        window = find_window(data, columns, map_files)
        untyped = None if data.split_by is None else Column(name=data.split_by, type="category")
        asked = cls(data, tuple(columns), untyped, window=window, added=tuple(added))
        paths = asked.training_paths()
        # Files that end before the window need not have today's columns.
        recent = data.model_copy(update={"train": paths})
        table = Table.open(paths[0], recent, asked.request("train"))
        label = asked.target.column(asked.label, data)
        return dataclasses.replace(
            asked,
            label_column=table.with_format(label) if COLUMN_TYPES[label.type].is_numeric else None,
            columns=tuple(map(table.with_format, columns)),
            split_by=untyped and table.with_format(split_column(table, untyped.name, columns)),
            header=table.layout.names,
        )

    @property
    def place(self) -> str:
        if self.window is None:
            return self.data.place
        after = splits.format_date(self.window.after)
        return f"{self.data.place} (by data.window, the rows after {after})"

    @property
    def label(self) -> str:
        assert self.data.label is not None
        return self.data.label

    @property
    def target(self) -> Target:
        return TARGETS[self.data.task]

    @property
    def cuts_by_date(self) -> bool:
        return self.split_by is not None and COLUMN_TYPES[self.split_by.type].is_time

    @property
    def cuts_by_group(self) -> bool:
        return self.split_by is not None and not self.cuts_by_date

    @property
    def has_horizon(self) -> bool:
        data = self.data
        return bool(data.horizon) and data.split_by == data.time

    @property
    def has_groups(self) -> bool:
        return self.cuts_by_group or self.has_horizon or bool(self.data.forecast)

    @property
    def has_entities(self) -> bool:
        return bool(self.data.entity and self.entities)

    @property
    def folds_by_entity(self) -> bool:
        """An entity's labels overlap in time, so they must not lie on both sides of a fold.

        Keeping whole entities together costs no rows, as gaps in time do. But it needs many of
        them, and would let a model learn each period's outcome by its date.
        """
        read = {column.name for column in self.columns}
        is_blind = read.isdisjoint([self.data.time, *self.data.entity])
        return self.has_horizon and is_blind and self.entities >= _MANY_ENTITIES

    def request(self, role: FileRole) -> ColumnRequest:
        request = ColumnRequest(
            self.columns, self.data.key, self.label, label_column=self.label_column
        )
        # Metrics are unweighted and eval data is never cut, so it needs neither column.
        if role == "eval":
            return request
        read = {column.name: column for column in self.columns}
        for column in filter(None, (self.split_by, self.window.column if self.window else None)):
            read.setdefault(column.name, column)
        return dataclasses.replace(request, columns=tuple(read.values()), weight=self.data.weight)

    def training_paths(self) -> tuple[str, ...]:
        return self.window.paths if self.window else tuple(table_files.paths(self.data.sources))

    def files(self) -> list[TableFile]:
        request = self.request("train")
        train = [TableFile("train", path, self.data, request) for path in self.training_paths()]
        if not self.data.eval:
            return train
        return train + stream.tables(self.data.eval, self.data, self.request("eval"))


def find_window(data: Data, columns: Sequence[Column], map_files: MapFiles = map) -> Window | None:
    """Reads the dates of all the training data, if there is a window."""
    if data.window is None:
        return None
    column, paths = _window_column(data, columns), table_files.paths(data.sources)
    # With the label, so that the window ends at the last row that can be learnt from.
    newest = list(map_files(partial(newest_in, data, column, data.label), paths))
    if not (ends := [end for end in newest if end is not None]):
        raise InputError(
            f"data.window: no row of {data.place} has both a label and a date in "
            f"{quote(column.name)}.\nFill them in, or remove the setting."
        )
    after = max(ends) - seconds_in(data.window)
    recent = (path for path, end in zip(paths, newest, strict=True) if end is None or end > after)
    return Window(column, after, tuple(recent))


def newest_in(data: Data, column: Column, label: str | None, path: str) -> float | None:
    """The newest date in a file. Bad rows are skipped here: the main pass reports them."""
    table = Table.open(path, data, ColumnRequest((column,), label=label))
    return max(_ends(table, column, Span()), default=None)


def ends_of_input(part: TablePart, columns: Sequence[Column]) -> list[float]:
    """Some dates of rows to be scored, with the first and the last. A model may need none."""
    data = part.data.model_copy(update={"train": part.path})
    with contextlib.suppress(InputError):
        if column := split_date(data, columns):
            return _ends(Table.open(part.path, data, ColumnRequest((column,))), column, part.span)
    return []


def _ends(table: Table, column: Column, span: Span) -> list[float]:
    """The first and the last date of each block."""
    each = (pc.min_max(dates.seconds(rows.typed[column.name])) for rows in table.read(span))
    return [end for ends in each for end in ends.as_py().values() if end is not None]


def split_date(data: Data, columns: Sequence[Column]) -> Column | None:
    """The column of `data.split_by`, if it holds dates."""
    if data.split_by is None:
        return None
    untyped = Column(name=data.split_by, type="category")
    table = Table.open(table_files.paths(data.sources)[0], data, ColumnRequest((untyped,)))
    column = table.with_format(split_column(table, data.split_by, columns))
    return column if COLUMN_TYPES[column.type].is_time else None


def split_column(table: Table, name: str, columns: Sequence[Column]) -> Column:
    """The column as its feature reads it, or else with an inferred type."""
    found = next((column for column in columns if column.name == name), None)
    return found or Column(name=name, type=table.type_to_split_by(name))


def _window_column(data: Data, columns: Sequence[Column]) -> Column:
    if column := split_date(data, columns):
        return column
    times = [column for column in columns if COLUMN_TYPES[column.type].is_time]
    if len(times) != 1:
        found = f"the features have {some(c.name for c in times)}" if times else "no feature is one"
        raise InputError(
            f"data.window needs one column of dates, and {found}.\nName it in data.split_by."
        )
    table = Table.open(table_files.paths(data.sources)[0], data, ColumnRequest((times[0],)))
    return table.with_format(times[0])


def too_old(config: Config, now: datetime.datetime | None = None) -> str | None:
    """The error message if the data is older than `data.max_age`."""
    data, now = config.data, now or datetime.datetime.now()
    if data.max_age is None:
        return None
    column = split_date(data, features.columns(config.features)) if data.label else None
    if column is None and data.query:
        raise InputError(
            "data.max_age: a query's rows have no file whose age would tell theirs.\n"
            "Name their date in data.split_by, or remove the setting."
        )
    if column is None:
        paths = [path for source in data.sources for path in files.expand(source)]
        written = datetime.datetime.fromtimestamp(max(map(files.modified, paths)))
        age, newest = now - written, f"the newest file was written on {written:%Y-%m-%d at %H:%M}"
    else:
        # Without the label: rows that are not labelled yet still show that the source is alive.
        ends = (newest_in(data, column, None, path) for path in table_files.paths(data.sources))
        if (end := max((end for end in ends if end is not None), default=None)) is None:
            return f"{data.place}: {quote(column.name)} has no date to judge data.max_age by."
        # A date without a time stands for the whole of its day.
        age = now - splits.to_datetime(end) - datetime.timedelta(days=end % DAY == 0)
        newest = f"the newest date in {quote(column.name)} is {splits.format_date(end)}"
    if age.total_seconds() <= seconds_in(data.max_age):
        return None
    return (
        f"{data.place}: the data is too old: {newest}, and data.max_age is {data.max_age}. "
        "Check the job that exports it, or raise the limit."
    )
