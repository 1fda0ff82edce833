"""The one reader of tables: typed columns under the config's names, a block at a time."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files
from tidegate.components.parallel import threads
from tidegate.components.tables import column_types, names
from tidegate.components.tables.column_types import Cells
from tidegate.components.tables.formats import blocks, layout
from tidegate.components.tables.formats.blocks import BadRow, Block, Integers, Mask
from tidegate.components.tables.formats.layout import FileLayout, Span
from tidegate.components.tables.parsing import dates, numbers, values
from tidegate.components.tables.parsing.spelling import Spelling
from tidegate.config import Data
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Column
from tidegate.seams.feature_types import FEATURE_TYPES, ColumnType
from tidegate.wording import quote, some

# Spark and Hadoop leave markers beside their tables, and people leave notes.
_NOT_TABLES = ("_success", "_metadata", "_common_metadata", "_committed", "_started", "readme")


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read."""

    columns: tuple[Column, ...]
    key: str | None = None
    label: str | None = None
    weight: str | None = None

    def names(self) -> list[str]:
        roles = [name for name in (self.label, self.key, self.weight) if name is not None]
        return list(dict.fromkeys([*roles, *(column.name for column in self.columns)]))


@dataclass(frozen=True)
class Rows:
    typed: dict[str, pa.Array]
    """What was asked for, under the config's names: float64 or string, null where missing."""
    text: dict[str, pa.Array]
    """All the file's columns, trimmed, under the file's names."""
    lines: Integers
    bad: list[BadRow]
    """In order of line. They are in neither `typed` nor `text`."""
    notes: list[str]


def paths(source: str) -> list[str]:
    found = files.expand(source)
    if found != [source]:
        found = [p for p in found if not os.path.basename(p).lower().startswith(_NOT_TABLES)]
    if not found:
        raise InputError(f"{source}: no such file, and no file in such a folder. Check the path.")
    return found


def batches(
    source: str,
    data: Data,
    columns: Sequence[Column],
    key: str | None,
    warn: Callable[[str], None] = lambda _: None,
) -> Iterator[pa.RecordBatch]:
    """Every row of a file, folder or glob, in order, for scoring. A bad row is an InputError.

    A batch has each of `columns` by name, and the key as text. A key that is also one of
    `columns` comes last, under the same name. `warn` hears once of each line that was skipped
    and each thing that was assumed.
    """
    said: set[str] = set()
    for path in paths(source):
        table = Table.open(path, data, ColumnRequest(tuple(columns), key))
        count = 0
        for rows in table.read(Span()):
            if rows.bad:
                raise InputError(f"{rows.bad[0].message}\n{rows.bad[0].cure}.")
            for note in sorted(set(rows.notes) - said):
                said.add(note)
                warn(note)
            arrays = [(column.name, rows.typed[column.name]) for column in columns]
            arrays += [] if key is None else [(key, rows.text[table.spelt[key]])]
            if len(rows.lines):
                yield pa.record_batch([array for _, array in arrays], [name for name, _ in arrays])
            count += len(rows.lines)
        if not count:
            raise no_rows(path)


def no_rows(path: str) -> InputError:
    return InputError(f"{path}: there is a header, but no rows. Export the table again.")


class Table:
    """One file."""

    def __init__(self, found: FileLayout, data: Data, request: ColumnRequest) -> None:
        self.layout, self.data, self.request = found, data, request
        self.spelt = names.match(request.names(), found.names)
        """The file's name for each column that was asked for."""
        if lost := [name for name in request.names() if name not in self.spelt]:
            raise self._lost(lost)
        self._columns = list(request.columns)
        if request.weight is not None:
            self._columns.append(Column(name=request.weight, type="number"))
        if request.label is not None:
            self._columns.append(Column(name=request.label, type="category"))
        numeric = [self.spelt[c.name] for c in self._columns if FEATURE_TYPES[c.type].is_float]
        self.spelling = Spelling(found, data, numeric)

    @classmethod
    def open(cls, path: str, data: Data, request: ColumnRequest) -> "Table":
        return cls(layout.sniff(path, data, request.names()), data, request)

    def settled(self, column: Column) -> Column:
        """With the spelling of the training data, of which this is the first file."""
        name, order = self.spelt[column.name], self.data.date_order
        top = self.spelling.top
        if not column_types.of(column.type).IS_TIME:
            return column
        if dates.needs_order(top.columns[name]) and order:
            order = self.spelling.date_order(name, top.columns[name], top.lines, None)
        elif dates.needs_order(top.columns[name]):
            # The first file that shows the order speaks for those that do not.
            others = (Table.open(p, self.data, self.request) for p in paths(self.data.train)[1:])
            tables = itertools.chain([self], others)
            shown = (each.spelling.shown_date_order(each.spelt[column.name]) for each in tables)
            order = next(filter(None, shown), None)
        return column.model_copy(update={"date_order": order})

    def type_to_split_by(self, name: str) -> ColumnType:
        """For a column that no feature reads: whether it holds dates or groups."""
        text = values.without_markers(self.spelling.top.columns[self.spelt[name]])
        text = text.drop_null()[:1000]
        return "date" if dates.parse_either_way(text).null_count < len(text) / 10 else "category"

    def read(self, span: Span) -> Iterator[Rows]:
        for index, block in enumerate(threads.ahead(blocks.read(self.layout, span))):
            if index == 0 and span.start == 0:
                self.spelling.top = block
            yield self._typed(block)

    def _typed(self, block: Block) -> Rows:
        typed: dict[str, pa.Array] = {}
        bad: dict[int, BadRow] = {}
        notes = [*self.layout.notes, *block.notes]
        for column in self._columns:
            name, label = self.spelt[column.name], self.request.label
            cells = Cells(
                column,
                name,
                block.columns[name],
                block.lines,
                self.spelling,
                notes,
                is_label=column.name == label,
                is_scored=label is None,
            )
            typed[column.name], is_wrong = column_types.of(column.type).read(cells)
            wrong = _mask(is_wrong)
            if column.name in (self.request.label, self.request.weight):
                wrong |= _mask(typed[column.name].is_null())
            if column.name == self.request.weight:
                wrong |= _mask(pc.less(typed[column.name], 0))
            # One more than may be set aside is enough to stop the run.
            for row in np.flatnonzero(wrong)[: self.data.max_bad_rows + 1].tolist():
                bad[row] = bad.get(row) or self._bad_row(block, row, column)
        if (key := self.request.key) is not None and key not in typed:
            text = block.columns[self.spelt[key]]
            typed[key] = values.only(text, pc.not_equal(text, ""))

        in_order = sorted([*block.bad, *bad.values()], key=lambda row: row.line)
        if not bad:
            return Rows(typed, block.columns, block.lines, in_order, notes)
        keep = np.ones(len(block.lines), bool)
        keep[list(bad)] = False
        typed = {name: pc.filter(column, keep) for name, column in typed.items()}
        kept_text = {name: pc.filter(column, keep) for name, column in block.columns.items()}
        return Rows(typed, kept_text, block.lines[keep], in_order, notes)

    def _bad_row(self, block: Block, row: int, column: Column) -> BadRow:
        name, line = self.spelt[column.name], int(block.lines[row])
        value = block.columns[name][row].as_py()
        of_weight = _weight_problem(value) if column.name == self.request.weight else None
        problem, cure = of_weight or column_types.of(column.type).problem(value)
        cells = (text[row].as_py() for text in block.columns.values())
        return BadRow(
            path=self.layout.path,
            line=line,
            message=f"{self.layout.place(line, name)}: {problem}.",
            cure=cure,
            text=self.layout.separator.join(cells),
        )

    def _lost(self, lost: list[str]) -> InputError:
        name, request = lost[0], self.request
        roles = {request.label: "label", self.data.split_by: "split_by", request.weight: "weight"}
        if name in roles:
            cure = f"Correct data.{roles[name]}, or the file."
        elif name == request.key:
            cure = "Add it to the file, or name another key."
        elif request.label is None:
            cure = "The model reads it, so add it to the file."
        else:
            cure = "Put it back, or remove it from `features`."
        if self.layout.looks_headless:
            cure = "If the file has no header, name its columns in data.columns (init --columns)."
        spare = [each for each in self.layout.names if each not in self.spelt.values()]
        hint = did_you_mean(name, spare) or f" It has {some(self.layout.names, 20)}."
        more = f" Also missing: {some(lost[1:], 10)}." if lost[1:] else ""
        return InputError(f'{self.layout.path}: there is no column "{name}".{hint}{more}\n{cure}')


def _weight_problem(value: str) -> tuple[str, str] | None:
    if values.without_markers(pa.array([value])).null_count:
        return "the weight is missing", "Fill it in"
    if (numbers.parse_either_way(pa.array([value]))[0].as_py() or 0) < 0:
        return f"the weight {quote(value)} is negative", "Correct it"
    return None


def _mask(where: pa.Array) -> Mask:
    mask: Mask = where.fill_null(False).to_numpy(zero_copy_only=False)
    return mask
