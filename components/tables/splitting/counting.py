"""The pass over the files that `check` and `run` share: a part read, hashed and counted."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables import column_types, reader
from tidegate.components.tables.formats import blocks
from tidegate.components.tables.formats.blocks import BadRow
from tidegate.components.tables.formats.layout import FileLayout, Span
from tidegate.components.tables.inference import labels
from tidegate.components.tables.parsing import dates, values
from tidegate.components.tables.parsing.hashes import Hashes
from tidegate.components.tables.reader import ColumnRequest, Rows, Table
from tidegate.components.tables.splitting import fingerprints
from tidegate.components.tables.splitting.cut import Positions, Sketch, spread
from tidegate.config import Data
from tidegate.records.base import Value
from tidegate.records.dataset import Column
from tidegate.seams.feature_types import ColumnType

FileRole = Literal["train", "eval"]
"""The setting that names a file: `data.train` or `data.eval`."""

# Before any date, so that rows without one are trained on.
UNDATED = -1e12


@dataclass(frozen=True)
class FilePart:
    """As much of a file as one worker reads."""

    source: FileRole
    layout: FileLayout
    span: Span


@dataclass(frozen=True)
class Ingestion:
    """How a table is to be read: what all workers must agree on."""

    data: Data
    columns: tuple[Column, ...]
    """Those that features read."""
    split_by: Column | None = None
    header: tuple[str, ...] = ()
    """Of the first training file. Columns that no feature reads are stored under these names."""

    @classmethod
    def of(cls, data: Data, columns: Mapping[str, ColumnType]) -> "Ingestion":
        """Settles it from the top of the training data."""
        asked = cls(data, tuple(Column(name=name, type=type_) for name, type_ in columns.items()))
        if (name := data.split_by) is not None:
            asked = dataclasses.replace(asked, split_by=Column(name=name, type="category"))
        table = Table.open(reader.paths(data.train)[0], data, asked.request("train"))
        split_by = None
        if name is not None:
            type_ = columns.get(name) or table.type_to_split_by(name)
            split_by = table.settled(Column(name=name, type=type_))
        return cls(data, tuple(map(table.settled, asked.columns)), split_by, table.layout.names)

    @property
    def label(self) -> str:
        assert self.data.label is not None
        return self.data.label

    @property
    def cuts_by_date(self) -> bool:
        return self.split_by is not None and column_types.of(self.split_by.type).IS_TIME

    def request(self, source: FileRole) -> ColumnRequest:
        # Metrics are unweighted and eval data is never cut, so it needs neither column.
        if source == "eval":
            return ColumnRequest(self.columns, self.data.key, self.label)
        extra = () if self.split_by is None or self.split_by in self.columns else (self.split_by,)
        return ColumnRequest((*self.columns, *extra), self.data.key, self.label, self.data.weight)

    def files(self) -> list[tuple[FileRole, str]]:
        sources: dict[FileRole, str | None] = {"train": self.data.train, "eval": self.data.eval}
        return [(source, path) for source, at in sources.items() if at for path in reader.paths(at)]

    def parts(self, file: tuple[FileRole, str]) -> Iterator[FilePart]:
        source, path = file
        layout = Table.open(path, self.data, self.request(source)).layout
        return (FilePart(source, layout, span) for span in blocks.spans(layout))


@dataclass(frozen=True)
class HashedRows:
    """Good rows, each with its fingerprint and its position for the cut."""

    table: Table
    rows: Rows
    hashes: Hashes
    positions: Positions


class PartCounts(Value):
    """What a part of a file held."""

    source: FileRole
    path: str
    labels: dict[str, int] = {}
    """Rows for each spelling."""
    lowest: dict[str, float] = {}
    """The lowest position of each spelling."""
    sketch: Sketch = Sketch()
    bad: tuple[BadRow, ...] = ()
    notes: tuple[str, ...] = ()


def count_part(
    ingestion: Ingestion, part: FilePart, visit: Callable[[HashedRows], None] | None
) -> PartCounts:
    """Stops as soon as it is clear that the run will."""
    counts: Counter[str] = Counter()
    lowest: dict[str, float] = {}
    sketches: list[Sketch] = []
    bad: list[BadRow] = []
    notes: dict[str, None] = {}
    path = part.layout.path
    table = Table(part.layout, ingestion.data, ingestion.request(part.source))
    for rows in table.read(part.span):
        bad += rows.bad
        notes.update(dict.fromkeys(rows.notes))
        if len(bad) > ingestion.data.max_bad_rows:
            break
        if not len(rows.lines):
            continue
        hashed = _hashed(ingestion, part.source, table, rows)
        for spelling, rows_spelt, position in _by_label(rows.typed[ingestion.label], hashed):
            counts[spelling] += rows_spelt
            lowest[spelling] = min(position, lowest.get(spelling, position))
        labels.refuse_too_many(f'{path}, column "{ingestion.label}"', counts)
        sketches.append(Sketch.of(hashed.positions))
        if visit:
            visit(hashed)
    return PartCounts(
        source=part.source,
        path=path,
        labels=counts,
        lowest=lowest,
        sketch=Sketch.joined(sketches),
        bad=tuple(bad[: ingestion.data.max_bad_rows + 1]),
        notes=tuple(notes),
    )


def training_positions(counted: Sequence[PartCounts]) -> Sketch:
    return Sketch.joined([part.sketch for part in counted if part.source == "train"])


def _by_label(spellings: pa.Array, hashed: HashedRows) -> Iterator[tuple[str, int, float]]:
    coded = spellings.dictionary_encode()
    index = coded.indices.to_numpy()
    lowest = np.full(len(coded.dictionary), np.inf)
    np.minimum.at(lowest, index, hashed.positions)
    return zip(coded.dictionary.to_pylist(), np.bincount(index).tolist(), lowest, strict=True)


def _hashed(ingestion: Ingestion, source: FileRole, table: Table, rows: Rows) -> HashedRows:
    hashes = np.zeros(len(rows.lines), np.uint64)
    if ingestion.data.key is not None:
        hashes = fingerprints.of_text(values.without_markers(rows.typed[ingestion.data.key]))
    if not hashes.all():
        hashes = np.where(hashes == 0, fingerprints.of_rows(table, rows), hashes)
    positions = spread(hashes)
    if ingestion.split_by is not None and source == "train":
        column = rows.typed[ingestion.split_by.name]
        if ingestion.cuts_by_date:
            positions = pc.cast(dates.seconds(column), pa.float64()).fill_null(UNDATED).to_numpy()
        else:
            of_groups = fingerprints.of_text(column.cast(pa.string()))
            positions = np.where(of_groups == 0, positions, spread(of_groups))
    return HashedRows(table, rows, hashes, positions)
