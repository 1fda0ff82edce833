"""The pass over the files that `check` and `run` share: one piece read, placed and counted."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables import reader
from tidegate.components.tables.formats import blocks
from tidegate.components.tables.formats.blocks import BadRow
from tidegate.components.tables.formats.layout import FileLayout
from tidegate.components.tables.formats.text import Span
from tidegate.components.tables.inference import labels
from tidegate.components.tables.parsing import dates, values
from tidegate.components.tables.reader import ColumnRequest, Rows, Table
from tidegate.components.tables.splitting import fingerprints, splits
from tidegate.components.tables.splitting.fingerprints import Hashes
from tidegate.components.tables.splitting.splits import Positions, Sketch
from tidegate.config import Data
from tidegate.records.base import Value
from tidegate.records.dataset import Column, ColumnType, DateOrder

Source = Literal["train", "eval"]

# Before any date, so that rows without one are trained on.
UNDATED = -1e12


@dataclass(frozen=True)
class Ingestion:
    data: Data
    columns: tuple[Column, ...]
    """Those that features read."""
    split_by: Column | None = None
    header: tuple[str, ...] = ()
    """Of the first training file. Columns that no feature reads are stored under these names."""

    @classmethod
    def of(cls, data: Data, columns: Mapping[str, ColumnType]) -> "Ingestion":
        """Looks at the top of the training data, for what all workers must agree on."""
        job = cls(data, tuple(Column(name=name, type=type_) for name, type_ in columns.items()))
        if (name := data.split_by) is not None:
            job = dataclasses.replace(job, split_by=Column(name=name, type="category"))
        table = Table.open(reader.paths(data.train)[0], data, job.request("train"))

        def settled(name: str, type_: ColumnType) -> Column:
            order = _date_order(table, name) if type_ == "date" else None
            return Column(name=name, type=type_, date_order=order)

        split_by = None if name is None else settled(name, columns.get(name) or _type(table, name))
        read = tuple(settled(*column) for column in columns.items())
        return cls(data, read, split_by, table.layout.names)

    @property
    def label(self) -> str:
        assert self.data.label is not None
        return self.data.label

    @property
    def cuts_by_date(self) -> bool:
        return self.split_by is not None and self.split_by.type == "date"

    def request(self, source: Source) -> ColumnRequest:
        # Metrics are unweighted and eval data is never cut, so it needs neither column.
        if source == "eval":
            return ColumnRequest(self.columns, self.data.key, self.label)
        extra = () if self.split_by is None or self.split_by in self.columns else (self.split_by,)
        return ColumnRequest((*self.columns, *extra), self.data.key, self.label, self.data.weight)

    def files(self) -> list[tuple[Source, str]]:
        sources: dict[Source, str | None] = {"train": self.data.train, "eval": self.data.eval}
        return [(source, path) for source, at in sources.items() if at for path in reader.paths(at)]


def _type(table: Table, name: str) -> ColumnType:
    text = values.without_markers(table.spelling.top.columns[table.spelt[name]]).drop_null()[:1000]
    return "date" if dates.parse_either_way(text).null_count < len(text) / 10 else "category"


def _date_order(first: Table, name: str) -> DateOrder | None:
    """The first training file that shows the order speaks for those that do not."""
    if not dates.needs_order(first.spelling.top.columns[first.spelt[name]]):
        return first.data.date_order
    if first.data.date_order:
        text, lines = first.spelling.top.columns[first.spelt[name]], first.spelling.top.lines
        return first.spelling.date_order(first.spelt[name], text, lines, None)
    for path in reader.paths(first.data.train):
        table = first if path == first.layout.path else Table.open(path, first.data, first.request)
        if order := table.spelling.shown_date_order(table.spelt[name]):
            return order
    return None


@dataclass(frozen=True)
class Piece:
    source: Source
    layout: FileLayout
    span: Span


def pieces(job: Ingestion, source: Source, path: str) -> Iterator[Piece]:
    layout = Table.open(path, job.data, job.request(source)).layout
    return (Piece(source, layout, span) for span in blocks.spans(layout))


@dataclass(frozen=True)
class Placed:
    """Good rows, each with its fingerprint and its position for the cut."""

    table: Table
    rows: Rows
    hashes: Hashes
    positions: Positions


class PieceCounts(Value):
    """What a piece held."""

    source: Source
    path: str
    labels: dict[str, int] = {}
    """Rows for each spelling."""
    lowest: dict[str, float] = {}
    """The lowest position of each spelling."""
    sketch: Sketch = Sketch()
    bad: tuple[BadRow, ...] = ()
    notes: tuple[str, ...] = ()


def count(job: Ingestion, piece: Piece, visit: Callable[[Placed], None] | None) -> PieceCounts:
    """Stops as soon as it is clear that the run will."""
    counts: Counter[str] = Counter()
    lowest: dict[str, float] = {}
    sketches: list[Sketch] = []
    bad: list[BadRow] = []
    notes: dict[str, None] = {}
    path = piece.layout.path
    table = Table(piece.layout, job.data, job.request(piece.source))
    for rows in table.read(piece.span):
        bad += rows.bad
        notes.update(dict.fromkeys(rows.notes))
        if len(bad) > job.data.max_bad_rows:
            break
        if not len(rows.lines):
            continue
        placed = _place(job, piece.source, table, rows)
        for spelling, rows_spelt, position in _by_label(rows.typed[job.label], placed):
            counts[spelling] += rows_spelt
            lowest[spelling] = min(position, lowest.get(spelling, position))
        labels.refuse_too_many(f'{path}, column "{job.label}"', counts)
        sketches.append(Sketch.of(placed.positions))
        if visit:
            visit(placed)
    return PieceCounts(
        source=piece.source,
        path=path,
        labels=counts,
        lowest=lowest,
        sketch=Sketch.joined(sketches),
        bad=tuple(bad[: job.data.max_bad_rows + 1]),
        notes=tuple(notes),
    )


def _by_label(spellings: pa.Array, placed: Placed) -> Iterator[tuple[str, int, float]]:
    coded = spellings.dictionary_encode()
    index = coded.indices.to_numpy()
    lowest = np.full(len(coded.dictionary), np.inf)
    np.minimum.at(lowest, index, placed.positions)
    return zip(coded.dictionary.to_pylist(), np.bincount(index).tolist(), lowest, strict=True)


def _place(job: Ingestion, source: Source, table: Table, rows: Rows) -> Placed:
    hashes = np.zeros(len(rows.lines), np.uint64)
    if job.data.key is not None:
        hashes = fingerprints.of_text(values.without_markers(rows.typed[job.data.key]))
    if not hashes.all():
        hashes = np.where(hashes == 0, fingerprints.of_rows(table, rows), hashes)
    positions = splits.spread(hashes)
    if job.split_by is not None and source == "train":
        column = rows.typed[job.split_by.name]
        if job.cuts_by_date:
            positions = pc.cast(dates.seconds(column), pa.float64()).fill_null(UNDATED).to_numpy()
        else:
            of_groups = fingerprints.of_text(column.cast(pa.string()))
            positions = np.where(of_groups == 0, positions, splits.spread(of_groups))
    return Placed(table, rows, hashes, positions)
