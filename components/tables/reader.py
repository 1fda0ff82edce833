"""The one reader of tables: typed columns under the config's names, a block at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files
from tidegate.components.parallel import threads
from tidegate.components.tables import names
from tidegate.components.tables.formats import blocks, layout
from tidegate.components.tables.formats.blocks import BadRow, Block, Integers, Mask
from tidegate.components.tables.formats.layout import FileLayout
from tidegate.components.tables.formats.text import Span
from tidegate.components.tables.parsing import dates, numbers, values
from tidegate.components.tables.parsing.spelling import Spelling
from tidegate.config import Data
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Column

_FLOAT32_MAX = float(np.finfo(np.float32).max)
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
        numeric = [self.spelt[column.name] for column in self._columns if column.type == "number"]
        self.spelling = Spelling(found, data, numeric)

    @classmethod
    def open(cls, path: str, data: Data, request: ColumnRequest) -> "Table":
        return cls(layout.sniff(path, data, request.names()), data, request)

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
            if column.type == "category":
                typed[column.name] = self._categories(block, column, notes)
                wrong = np.zeros(len(block.lines), bool)
            else:
                typed[column.name], wrong = self._parsed(block, column, notes)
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

    def _categories(self, block: Block, column: Column, notes: list[str]) -> pa.Array:
        name, is_label = self.spelt[column.name], column.name == self.request.label
        coded = block.columns[name].dictionary_encode()
        present = values.without_markers(coded.dictionary)
        is_na = pc.equal(coded.dictionary, "NA")
        if pc.any(is_na).as_py():
            among_codes = self.spelling.has_country_codes(name)
            # A file to score may be one row. The model knows whether NA was a value in training.
            if among_codes or (among_codes is None and self.request.label is None):
                present = pc.if_else(is_na, coded.dictionary, present)
                notes.append(f'"{name}" holds two-letter codes, so NA is read as one of them.')
        return (values.composed if is_label else values.as_categories)(present).take(coded.indices)

    def _parsed(self, block: Block, column: Column, notes: list[str]) -> tuple[pa.Array, Mask]:
        name = self.spelt[column.name]
        text = values.without_markers(block.columns[name], self.data.missing)
        if column.type == "number":
            parsed = numbers.parse(text, self.spelling.decimal_mark(name, text, block.lines))
            is_good = pc.less_equal(pc.abs(parsed), _FLOAT32_MAX)
        else:
            order = self.spelling.date_order(name, text, block.lines, column.date_order)
            if order and not (self.data.date_order or self.spelling.shown_date_order(name)):
                notes.append(
                    f'{self.layout.path}: no date in "{name}" shows the order of day and month, '
                    f"so it is taken to be {order}, as in the training data."
                )
            parsed = dates.parse(text, order)
            is_good = parsed.is_valid()
        return parsed, _mask(text.is_valid()) & ~_mask(is_good)

    def _bad_row(self, block: Block, row: int, column: Column) -> BadRow:
        name, line = self.spelt[column.name], int(block.lines[row])
        problem, cure = self._diagnosis(block.columns[name][row].as_py(), column)
        cells = (text[row].as_py() for text in block.columns.values())
        return BadRow(
            path=self.layout.path,
            line=line,
            message=f"{self.layout.place(line, name)}: {problem}.",
            cure=cure,
            text=(self.layout.separator or ",").join(cells),
        )

    def _diagnosis(self, value: str, column: Column) -> tuple[str, str]:
        shown = values.quoted(value)
        if column.name == self.request.label:
            return f"the label is missing{f' ({shown})' if value else ''}", "Fill it in"
        if column.type == "date":
            if dates.read(value, "dmy") or dates.read(value, "mdy"):
                return f"{shown} has day and month in another order than the rest", "Correct it"
            return f"{shown} is not a date", "Write it like 2024-03-09"
        return _number_problem(value, column.name == self.request.weight)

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
        listed = ", ".join(map(values.quoted, self.layout.names[:20]))
        hint = did_you_mean(name, spare) or f" It has {listed}{', ...' * (len(spare) > 20)}."
        more = f" Also missing: {', '.join(map(values.quoted, lost[1:11]))}." if lost[1:] else ""
        return InputError(f'{self.layout.path}: there is no column "{name}".{hint}{more}\n{cure}')


def _number_problem(value: str, is_weight: bool) -> tuple[str, str]:
    shown = values.quoted(value)
    readings = [size for mark in numbers.MARKS if (size := numbers.read(value, mark)) is not None]
    if is_weight and not readings and values.without_markers(pa.array([value])).null_count:
        return "the weight is missing", "Fill it in"
    if is_weight and readings and readings[0] < 0:
        return f"the weight {shown} is negative", "Correct it"
    if value.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return f"{shown} is infinite", "Give a finite number or leave it empty"
    if readings and abs(readings[0]) > _FLOAT32_MAX:
        return f"{shown} is too large for a model, whose limit is 3.4e38", "Rescale the column"
    if readings:
        return f"{shown} has another decimal mark than the rest of the column", "Correct it"
    return f"{shown} is not a number", "Correct it (if it means missing, list it in data.missing)"


def _mask(where: pa.Array) -> Mask:
    mask: Mask = where.fill_null(False).to_numpy(zero_copy_only=False)
    return mask
