"""Detects a table's separator and header, and any title above it."""

import csv
import dataclasses
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tidegate import names
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.dataset import MISSING_MARKERS
from tidegate.sources.formats import text
from tidegate.sources.formats.layout import FileLayout, Span, column_names
from tidegate.spellings import is_number
from tidegate.wording import some

SPACES = " "
"""As a separator: any run of spaces."""

# In order of preference. A comma also turns up in numbers, and spaces everywhere.
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_SAMPLE_BYTES, SAMPLE_RECORDS, _TITLE_RECORDS = 128 << 10, 200, 50
# With fewer rows than this, it means little that one is unlike the others.
_FEW_ROWS = 20
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


class Record(NamedTuple):
    line: int
    next_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def describe(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    encoding = text.detect_encoding(path, data.encoding)
    sample = _sample(path, encoding)
    known = _known(data, expected)
    separator = data.separator
    if hint := _EXCEL_HINT.match(sample):
        separator, sample = separator or hint[1], sample[hint.end() - 1 :]
    parsed = {each: _records(sample, each) for each in separator or _SEPARATORS}
    separator = max(parsed, key=lambda each: _separator_score(parsed[each], known, data.columns))
    if not (records := parsed[separator]):
        raise _nothing_to_read(path, sample)
    found = locate(path, records, data, expected)
    return dataclasses.replace(found, separator=separator, encoding=encoding)


def _known(data: Data, expected: Collection[str]) -> set[str]:
    return {names.fold(name) for name in (*expected, *(data.columns or ()))}


def locate(
    path: str, records: list[Record], data: Data, expected: Collection[str], unit: str = "line"
) -> FileLayout:
    """The header and the first row, among the first records that are not blank."""
    header = _named_header(records, _known(data, expected), data.columns)
    looks_headless = False
    if header is None and data.columns:
        width = _usual_width(records)
        top = next(index for index, record in enumerate(records) if len(record.cells) > width / 2)
        rows, first_line = records[top:], records[top].line
        optional = None if data.label in expected else data.label
        cells = _given_names(path, rows, data.columns, optional)
    else:
        top = likely_header(records) if header is None else header
        rows, first_line, cells = records[top + 1 :], records[top].next_line, records[top].cells
        if not rows and "\n" in cells[-1]:
            raise InputError(f"{path}, line {records[top].line}: a quote is not closed. Close it.")
        looks_headless = header is None and resembles_row(cells, rows)
    notes = [_skipped(path, records[:top], unit)] if top else []
    if _has_row_names(cells, rows):
        cells = ["", *cells]
        notes.append(f"{path}: the header lacks one name, so the first column names the rows.")
    if is_trained_on(data, expected):
        for extra in _extra_headers(rows):
            first_line = extra.next_line
            notes.append(
                f"{path}: skipped {unit} {extra.line} as a second header, since nothing in it is "
                f"like the rows below ({some(filter(None, extra.cells), 3)})."
            )
    columns, unnamed = column_names(f"{path}, {unit} {records[top].line}", _fitted(cells, rows))
    return FileLayout(
        path,
        columns,
        unnamed,
        first_line=first_line,
        looks_headless=looks_headless,
        notes=tuple(notes),
    )


def is_trained_on(data: Data, expected: Collection[str]) -> bool:
    """Only then may a row be left out for being unlike others: a prediction depends on no other."""
    return data.label is None or data.label in expected


def _sample(path: str, encoding: str | None) -> str:
    sample = b""
    for chunk in itertools.islice(text.chunks(path, encoding, Span(), _SAMPLE_BYTES), 16):
        sample += chunk.lines
        if sample.count(b"\n") > _TITLE_RECORDS:
            break
    if re.match(rb'\s*(\[\s*)?(\{\s*"|\[\s*\[)|\s*<(\?xml|!doctype|html)', sample, re.IGNORECASE):
        raise InputError(
            f"{path}: this is XML, HTML, or JSON that is not read. Give CSV, Parquet, or JSON in "
            "UTF-8 with one object for each row."
        )
    return sample.decode().replace("\0", "")


def _records(sample: str, separator: str) -> list[Record]:
    """The first records that are not blank."""
    sample = sample.replace("\t", " ") if separator == SPACES else sample
    lines = (line.strip(" \n") + "\n" for line in io.StringIO(sample))
    # The standard library's reader refuses long fields, and here only their place matters.
    shortened = (re.sub(r'([^"\t;|,]{1000})[^"\t;|,\n]+', r"\1", line) for line in lines)
    reader = csv.reader(shortened, delimiter=separator, skipinitialspace=True)
    records: list[Record] = []
    line = 1
    try:
        for cells in reader:
            record = Record(line, reader.line_num + 1, [cell.strip() for cell in cells])
            line = record.next_line
            records += [record] if record.filled else []
            if len(records) == SAMPLE_RECORDS:
                break
    except csv.Error:
        pass  # An unclosed quote. It is reported with its line when the rows are read.
    return records


def _nothing_to_read(path: str, sample: str) -> InputError:
    if re.search(r"\w", sample):
        return InputError(f"{path}, line 1: a quote is never closed. Close it.")
    return InputError(f"{path}: the file is empty. Export it again, with a header and rows.")


def _usual_width(records: Sequence[Record]) -> int:
    widths = Counter(len(record.cells) for record in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _hits(record: Record, known: set[str]) -> int:
    return len(known.intersection(map(names.fold, record.cells))) if known else 0


def _separator_score(
    records: list[Record], known: set[str], columns: Sequence[str] | None
) -> tuple[int, bool, int]:
    """How well a separator explains the file; the greater, the better."""
    width = _usual_width(records)
    header = _named_header(records, known, columns)
    return (
        0 if header is None else _hits(records[header], known),
        columns is not None and abs(width - len(columns)) <= 1,
        sum(len(record.cells) == width for record in records) if width > 1 else 0,
    )


def _named_header(
    records: list[Record], known: set[str], columns: Sequence[str] | None
) -> int | None:
    """The first record with the most of the known names. A title may have one of them too."""
    width = _usual_width(records)
    scores = [(_hits(each, known), each.filled > width / 2) for each in records[:_TITLE_RECORDS]]
    if not scores:
        return None
    best = scores.index(max(scores))
    # In a file that may have no header, one value that equals a name proves nothing.
    needed = min(records[best].filled, len(columns or ())) / 2
    return best if scores[best][0] > needed else None


def likely_header(records: list[Record]) -> int:
    """The first record that is as full as any row. A row index may go without a name."""
    width = _usual_width(records)
    fullest = max(record.filled for record in records if len(record.cells) == width)
    for index, record in enumerate(records[:_TITLE_RECORDS]):
        if fullest - (not record.cells[0]) <= record.filled <= width:
            return index
        below = records[index + 1 :]
        if _has_row_names(record.cells, below) and resembles_row(below[0].cells, below[1:]):
            return index
    return 0


def _has_row_names(header: list[str], rows: list[Record]) -> bool:
    """R writes a name before each row, and none for them in the header."""
    if not rows or any(len(row.cells) != len(header) + 1 for row in rows):
        return False
    first = [row.cells[0] for row in rows]
    count_up = first == [str(number + 1) for number in range(len(rows))]
    all_differ = len(set(first)) == len(first) >= _FEW_ROWS
    return (count_up or all_differ) and any(row.cells[-1] for row in rows)


def _extra_headers(rows: list[Record]) -> Iterator[Record]:
    """Survey tools put up to two lines of questions under the header, and loggers one of units."""
    width = _usual_width(rows)
    below = [row.cells for row in rows[2:] if len(row.cells) == width]
    if len(below) < _FEW_ROWS:
        return
    seen = [set(column) for column in zip(*below, strict=True)]
    for row in rows[:2]:
        written = [
            (cell, others)
            for cell, others in zip(row.cells, seen, strict=False)
            if cell.lower() not in MISSING_MARKERS
        ]
        if any(cell in others or is_number(cell) for cell, others in written):
            return
        # A column of free text is no evidence, since each of its values is new.
        informative = sum(
            len(others) <= len(below) / 10 or sum(map(is_number, others)) > len(others) / 2
            for _, others in written
        )
        if len(row.cells) != width or informative < 2:
            return
        yield row


def resembles_row(header: list[str], rows: list[Record]) -> bool:
    """Whether what should be the header is more like a row."""
    counting = [int(cell) for cell in header if re.fullmatch(r"\d{1,9}", cell)]
    if len(counting) > 2 and all(b - a == 1 for a, b in itertools.pairwise(counting)):
        return False
    below = zip(*(row.cells for row in rows if len(row.cells) == len(header)), strict=True)
    alike = [
        is_number(cell) or cell in column
        for cell, column in zip(header, below, strict=False)
        if cell
    ]
    return sum(alike) > len(alike) / 2


def _given_names(
    path: str, rows: list[Record], columns: Sequence[str], optional: str | None
) -> list[str]:
    """`optional` is the label of a file to score, which may have been left out."""
    width = _usual_width(rows)
    without_label = [name for name in columns if names.fold(name) != names.fold(optional or "")]
    if width == len(without_label):
        return without_label
    if len(_fitted(list(columns), rows)) != width:
        raise InputError(
            f"{path}, line {rows[0].line}: rows have {width} fields, and data.columns names "
            f"{len(columns)}. Give one name for each field."
        )
    return list(columns)


def _fitted(cells: list[str], rows: list[Record]) -> list[str]:
    """Allows for a separator that ends the header but not the rows, or the reverse."""
    width = _usual_width(rows) or len(cells)
    if width < len(cells):
        return cells if any(cells[width:]) else cells[:width]
    if any(any(row.cells[len(cells) :]) for row in rows if len(row.cells) == width):
        return cells
    return cells + [""] * (width - len(cells))


def _skipped(path: str, titles: list[Record], unit: str) -> str:
    first, last = titles[0].line, titles[-1].next_line - 1
    lines = f"{unit} {first}" if first == last else f"{unit}s {first} to {last}"
    title = " ".join(filter(None, titles[0].cells))[:60]
    return f'{path}: skipped {lines} above the table ("{title}").'
