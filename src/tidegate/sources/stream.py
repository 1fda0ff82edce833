"""The row stream that `run`, `check`, `predict` and `monitor` read.

A source is a list of files. Each gives its rows in order, or divides into parts that workers
read independently. Either way the rows come as `Rows`, a bounded number at a time.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tidegate import hashing
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.sources import reader, table_files
from tidegate.sources.formats.layout import FileLayout, Span
from tidegate.sources.images.rows import ImagePart
from tidegate.sources.reader import ColumnRequest, FileRole, Rows, Table


@dataclass(frozen=True)
class TablePart:
    """As much of a file as one worker reads."""

    role: FileRole
    layout: FileLayout
    span: Span
    data: Data
    request: ColumnRequest

    @property
    def name(self) -> str:
        """Deterministic, so that a runner that retries a part overwrites its own shard."""
        return hashing.of_text(self.layout.path, self.span)[:16]

    @property
    def path(self) -> str:
        return self.layout.path

    @functools.cached_property
    def table(self) -> Table:
        return Table(self.layout, self.data, self.request)

    def rows(self) -> Iterator[Rows]:
        return self.table.read(self.span)


@dataclass(frozen=True)
class TableFile:
    role: FileRole
    path: str
    data: Data
    request: ColumnRequest

    def parts(self) -> Iterator[TablePart]:
        layout = Table.open(self.path, self.data, self.request).layout
        for span in table_files.spans(layout):
            yield TablePart(self.role, layout, span, self.data, self.request)

    def rows(self) -> Iterator[Rows]:
        """Reads the whole file for scoring, and warns of empty rows, which get no prediction."""
        table = Table.open(self.path, self.data, self.request)
        gaps: list[int] = []
        for rows in table.read(Span()):
            gaps += rows.gaps.tolist()
            yield rows
        if gaps:
            note = (
                f"{table.layout.place(gaps[0])}: every cell is empty. Such rows get no prediction, "
                f"and this file has {len(gaps):,}."
            )
            yield Rows({}, {}, np.empty(0, np.int64), bad=[], notes=[note])


File = TableFile | ImagePart
Part = TablePart | ImagePart


def tables(source: str, data: Data, request: ColumnRequest) -> list[TableFile]:
    """The files of a file, folder or glob whose rows are not trained on."""
    return [TableFile("eval", path, data, request) for path in table_files.paths(source)]


def _of_all(files: Iterable[File]) -> Iterator[Rows]:
    counts: Counter[str] = Counter()
    for file in files:
        is_table = isinstance(file, TableFile)
        counts.update({file.path: 0} if is_table else {})
        for rows in file.rows():
            counts.update({file.path: len(rows.lines)} if is_table else {})
            yield rows
    yield Rows({}, {}, np.empty(0, np.int64), bad=[], notes=reader.notes_on_empty(counts))


def batches(
    files: Iterable[File],
    typed: Sequence[str],
    text: Sequence[str] = (),
    warn: Callable[[str], None] = lambda _: None,
    numbered: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Every row, in order. A bad row is an InputError.

    A batch has the `typed` columns, and then those that are wanted as `text`. If `numbered`, a
    last column numbers the rows from 1, counting the empty ones that are left out. `warn` is called
    once for each skipped line and each assumption.
    """
    warned: set[str] = set()
    before = 0
    for rows in _of_all(files):
        if rows.bad:
            raise InputError(f"{rows.bad[0].message}\n{rows.bad[0].cure}.")
        for note in sorted(set(rows.notes) - warned):
            warned.add(note)
            warn(note)
        if len(rows.lines):
            arrays = [rows.typed[name] for name in typed]
            arrays += [rows.text[rows.header_names.get(name, name)] for name in text]
            if numbered:
                places = np.arange(len(rows.lines)) + np.searchsorted(rows.gaps, rows.lines)
                arrays.append(pa.array(before + 1 + places))
            yield pa.record_batch(arrays, [*typed, *text, *["row"] * numbered])
        before += len(rows.lines) + len(rows.gaps)
