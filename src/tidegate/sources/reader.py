"""The one reader of tables: typed columns under the config's names, a block at a time."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import names, threads
from tidegate.columns import COLUMN_TYPES, values
from tidegate.columns.cells import Cells, SourceFile
from tidegate.columns.date import dates
from tidegate.columns.date.read import are_numbered
from tidegate.columns.number import numbers
from tidegate.columns.roles import ColumnSample
from tidegate.config import Data
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Column, TypeName
from tidegate.sources import table_files
from tidegate.sources.formats.layout import BadRow, Block, FileLayout, Integers, Mask, Span
from tidegate.targets import TARGETS
from tidegate.wording import quote, some

FileRole = Literal["train", "eval"]
"""The setting that names a source: `data.train` or `data.eval`. New data counts as the latter."""


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read."""

    columns: tuple[Column, ...]
    key: str | None = None
    label: str | None = None
    weight: str | None = None
    label_optional: bool = False
    """Whether these rows are to be scored, so that a row or the whole file may lack the label."""
    label_column: Column | None = None
    """The label's format in the training data, where that is known."""
    kept: tuple[str, ...] = ()
    """Columns that are needed only as text."""

    @property
    def is_scored(self) -> bool:
        return self.label is None or self.label_optional

    def names(self) -> list[str]:
        roles = [name for name in (self.label, self.key, self.weight) if name is not None]
        return list(dict.fromkeys([*roles, *(column.name for column in self.columns), *self.kept]))


@dataclass(frozen=True)
class Rows:
    typed: dict[str, pa.Array]
    """The requested columns, under the config's names: float64 or string, null where missing."""
    text: dict[str, pa.Array]
    """All the file's columns, trimmed, under the file's names."""
    lines: Integers
    bad: list[BadRow]
    """In order of line. They are in neither `typed` nor `text`."""
    notes: list[str]
    gaps: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """The lines of the rows that were left out because every cell is empty."""
    unlabelled: int = 0
    """How many rows were left out by `data.unlabelled: skip`."""
    header_names: dict[str, str] = field(default_factory=dict)
    """The file's name for each column that was asked for."""


def no_rows(path: str) -> InputError:
    return InputError(f"{path}: there is a header, but no rows. Export the table again.")


def notes_on_empty(rows: Mapping[str, int]) -> list[str]:
    """Takes the number of rows in each file of a source, and raises if none has any."""
    empty = [path for path, number in rows.items() if not number]
    if empty and len(empty) == len(rows):
        raise no_rows(empty[0])
    # Spark and Dask write an empty part as a matter of course.
    odd = [path for path in empty if not re.match(r"part[-.]\d", os.path.basename(path))]
    return [f"There are no rows in {some(odd, spell=str)}."] if odd else []


class Table:
    """One file."""

    def __init__(self, found: FileLayout, data: Data, request: ColumnRequest) -> None:
        found = _with_optional_columns(found, request)
        self.layout, self.data, self.request = found, data, request
        self.header_names = names.match(request.names(), found.names)
        """The file's name for each column that was asked for."""
        if missing := [name for name in request.names() if name not in self.header_names]:
            raise self._missing_columns_error(missing)
        self._columns = list(request.columns)
        if request.weight is not None:
            self._columns.append(Column(name=request.weight, type="number"))
        if request.label is not None:
            plain = TARGETS[data.task].column(request.label, data)
            self._columns.append(request.label_column or plain)
        numeric = [
            self.header_names[c.name] for c in self._columns if COLUMN_TYPES[c.type].is_numeric
        ]
        self._blocks = table_files.FileBlocks(found)
        self.file = SourceFile(found, self._blocks, data, numeric)

    @classmethod
    def open(cls, path: str, data: Data, request: ColumnRequest) -> "Table":
        return cls(table_files.sniff(path, data, request.names()), data, request)

    def with_format(self, column: Column) -> Column:
        """Adds the format that the training data has. This must be its first file."""
        having = (
            t for t in self._with_rows() if t.header_names[column.name] not in t.layout.absent
        )
        held = (table._cells(table._blocks.first, column, []) for table in having)
        first = next(held, None) or self._cells(self._blocks.first, column, [])
        for_format, for_words = itertools.tee(held)
        found = COLUMN_TYPES[column.type].infer_format(first, for_format)
        if rare := first.rare_missing(for_words):
            common = tuple(word for word in first.missing if word not in rare)
            found |= {"missing": common, "rare_missing": rare}
        return column.model_copy(update=found)

    def type_to_split_by(self, name: str) -> TypeName:
        """For a column that no feature reads: whether it holds dates or groups."""
        table = next(self._with_rows(), self)
        text = values.without_markers(table._blocks.first.columns[table.header_names[name]])
        text = text.drop_null()[:1000]
        are_spelt = dates.parse_either_way(text).null_count < len(text) / 10
        sample = ColumnSample(name, text, text, len(text), False, None, self.data)
        return "date" if are_spelt or are_numbered(sample) else "category"

    def read(self, span: Span) -> Iterator[Rows]:
        for index, block in enumerate(threads.ahead(table_files.read(self.layout, span))):
            if index == 0 and span.start == 0:
                self._blocks.first = block
            yield self._typed(block)

    def _with_rows(self) -> Iterator["Table"]:
        """This file and then the others of the training data, less those that are empty."""
        if len(self._blocks.first.lines):
            yield self
        for path in table_files.paths(self.data.sources)[1:]:
            if len((table := Table.open(path, self.data, self.request))._blocks.first.lines):
                yield table

    def _cells(self, block: Block, column: Column, notes: list[str]) -> Cells:
        name, label = self.header_names[column.name], self.request.label
        return Cells(
            column,
            name,
            block.columns[name],
            block.typed.get(name),
            block.lines,
            self.file,
            notes,
            is_label=column.name == label,
            is_scored=self.request.is_scored and column.name != label,
        )

    def _typed(self, block: Block) -> Rows:
        typed: dict[str, pa.Array] = {}
        bad: dict[int, BadRow] = {}
        notes = [*self.layout.notes, *block.notes]
        skipped = np.zeros(len(block.lines), bool)
        # The label comes first, to say which rows do not count.
        for column in sorted(self._columns, key=lambda each: each.name != self.request.label):
            cells = self._cells(block, column, notes)
            typed[column.name], is_wrong = COLUMN_TYPES[column.type].parse(cells)
            wrong = _mask(is_wrong)
            needs_label = cells.is_label and not self.request.label_optional
            if needs_label and self.data.unlabelled == "skip":
                skipped = _mask(typed[column.name].is_null()) & ~wrong
            if needs_label or column.name == self.request.weight:
                wrong |= _mask(typed[column.name].is_null())
            if column.name == self.request.weight:
                wrong |= _mask(pc.less(typed[column.name], 0))
            # One more than may be set aside is enough to stop the run.
            for row in np.flatnonzero(wrong & ~skipped)[: self.data.max_bad_rows + 1].tolist():
                bad[row] = bad.get(row) or self._bad_row(block, row, cells)
        if (key := self.request.key) is not None and key not in typed:
            keys = block.columns[self.header_names[key]]
            typed[key] = values.only(keys, pc.not_equal(keys, ""))

        text, keep = block.columns, ~skipped
        keep[list(bad)] = False
        if not keep.all():
            typed = {name: pc.filter(column, keep) for name, column in typed.items()}
            text = {name: pc.filter(column, keep) for name, column in text.items()}
        in_order = sorted([*block.bad, *bad.values()], key=lambda row: row.line)
        lines, unlabelled = block.lines[keep], int(skipped.sum())
        return Rows(typed, text, lines, in_order, notes, block.gaps, unlabelled, self.header_names)

    def _bad_row(self, block: Block, row: int, cells: Cells) -> BadRow:
        column, line, value = cells.column, int(block.lines[row]), cells.text[row].as_py()
        of_weight = _weight_problem(value) if column.name == self.request.weight else None
        problem, cure = of_weight or COLUMN_TYPES[column.type].problem(value, cells)
        fields = (block.columns[name][row].as_py() for name in self.layout.stored().names)
        return BadRow(
            path=self.layout.path,
            line=line,
            message=f"{self.layout.place(line, cells.name)}: {problem}.",
            cure=cure,
            text=self.layout.separator.join(fields),
        )

    def _missing_columns_error(self, missing: list[str]) -> InputError:
        name, request = missing[0], self.request
        roles = {request.label: "label", self.data.split_by: "split_by", request.weight: "weight"}
        roles[self.data.time] = "time"  # It stands in for a `split_by` that is left out.
        if name in roles:
            cure = f"Correct data.{roles[name]}, or the file."
        elif name == request.key:
            cure = "Add it to the file, or name another key."
        elif name in request.kept and name not in {column.name for column in request.columns}:
            cure = "Correct --keep."
        elif request.is_scored:
            cure = "The model reads it, so add it to the file."
        else:
            cure = (
                "Put it back, remove it from `features`, or give it `optional: true` there. If the "
                "config lists no features, --accept-data-changes infers them again."
            )
        if self.layout.looks_headless:
            cure = "If the file has no header, name its columns in data.columns (init --columns)."
        spare = [each for each in self.layout.names if each not in self.header_names.values()]
        hint = did_you_mean(name, spare) or f" It has {some(self.layout.names, 20)}."
        more = f" Also missing: {some(missing[1:], 10)}." if missing[1:] else ""
        return InputError(f'{self.layout.path}: there is no column "{name}".{hint}{more}\n{cure}')


def _with_optional_columns(found: FileLayout, request: ColumnRequest) -> FileLayout:
    held = names.match(request.names(), found.names)
    if request.label_optional and request.label is not None and request.label not in held:
        found = found.with_constants({names.clean(request.label): None})
    absent = [c.name for c in request.columns if c.optional and c.name not in held]
    if not absent:
        return found
    # Not a note for each file, since a year of older ones may lack it.
    note = f"Not every file has {some(absent)}. In those that do not, the values count as missing."
    found = dataclasses.replace(found, notes=(*found.notes, note))
    return found.with_constants(dict.fromkeys(map(names.clean, absent)))


def _weight_problem(value: str) -> tuple[str, str] | None:
    if values.without_markers(pa.array([value])).null_count:
        return "the weight is missing", "Fill it in"
    if (numbers.parse_either_way(pa.array([value]))[0].as_py() or 0) < 0:
        return f"the weight {quote(value)} is negative", "Correct it"
    return None


def _mask(where: pa.Array) -> Mask:
    mask: Mask = where.fill_null(False).to_numpy(zero_copy_only=False)
    return mask
