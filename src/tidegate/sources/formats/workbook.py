"""One sheet of an Excel workbook."""

import dataclasses
import datetime
import functools
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from tidegate import files
from tidegate.config import Data
from tidegate.errors import InputError, did_you_mean
from tidegate.sources.formats import header, python_rows, text, workbook_trial
from tidegate.sources.formats.layout import Block, FileLayout, Span
from tidegate.wording import quote, some

# A sheet is loaded whole, at 32 bytes for each cell up to its last row and column.
MAX_UNPACKED, MAX_CELLS = 512 << 20, 20_000_000

_CELL_WITH_VALUE = re.compile(rb"<(?:\w+:)?c\s[^<>]*?\br=.([A-Z]{1,3})(\d{1,9})\b[^<>]*(?<!/)>")


def describe(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    name, others, sheet = _sheet(path, data.sheet)
    texts = (
        (line, [python_rows.cell_text(_whole(c)).strip() for c in row])
        for line, row in _rows(sheet)
    )
    filled = (header.Record(line, line + 1, cells) for line, cells in texts if any(cells))
    if not (records := list(itertools.islice(filled, header.SAMPLE_RECORDS))):
        raise InputError(f"{path}: sheet {quote(name)} is empty. Name another in data.sheet.")
    found = header.locate(path, records, data, expected, unit="row")
    notes = found.notes
    if others and data.sheet is None:
        notes += (f"{path}: read sheet {quote(name)}. To read {some(others)}, set data.sheet.",)
    return dataclasses.replace(found, notes=notes, sheet=name, first_column=sheet.start[1])


def read(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    *_, sheet = _sheet(layout.path, layout.sheet)
    rows = (
        (line, list(map(_plain, row))) for line, row in _rows(sheet) if line >= layout.first_line
    )
    return python_rows.blocks(layout.names, rows, size)


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """From the first row of the sheet, and the first column that has a value."""
    return enumerate(sheet.iter_rows() if sheet.start else (), 1)


def _whole(cell: Any) -> Any:
    """Excel has only floats, and a column that is headed 2024 is not called 2024.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _plain(cell: Any) -> Any:
    return cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell


def _sheet(path: str, name: str | None) -> tuple[str, list[str], Any]:
    """The sheet's name, the names of the other visible sheets, and its cells."""
    stamp = text.stamp(path)
    book, visible = _book(path, stamp)
    name = name or next(iter(visible), "")
    if name not in book.sheet_names:
        hint = did_you_mean(name, book.sheet_names) or f" It has {some(book.sheet_names)}."
        raise InputError(f"{path}: there is no sheet {quote(name)}.{hint}\nCorrect data.sheet.")
    return name, [each for each in visible if each != name], _cells(path, name, stamp)


@functools.lru_cache(maxsize=1)
def _cells(path: str, name: str, stamp: str) -> Any:
    try:
        _refuse_too_large(path, files.read(path), name)
        return _book(path, stamp)[0].get_sheet_by_name(name)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise _damaged(path, error) from None


@functools.lru_cache(maxsize=1)
def _book(path: str, stamp: str) -> tuple[CalamineWorkbook, list[str]]:
    content = files.read(path)
    try:
        _refuse_too_large(path, content, None)  # Opening it loads the texts of all sheets.
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise _damaged(path, error) from None
    return book, [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]


def _refuse_too_large(path: str, content: bytes, sheet: str | None) -> None:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if (unpacked := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED:
        raise InputError(
            f"{path}: the workbook unpacks to {unpacked >> 20:,} MB, and the limit is "
            f"{MAX_UNPACKED >> 20} MB. Save the sheet as CSV."
        )
    # The interpreter, the grid of cells, and the lists that the grid is filled from.
    cells = workbook_trial.cells(content, sheet, (256 << 20) + 32 * MAX_CELLS + 12 * unpacked)
    if cells is None or cells > MAX_CELLS:
        raise InputError(
            f"{path}: a sheet {_reach(archive)}, and the limit is {MAX_CELLS:,} cells. "
            "Clear any stray cell, or save it as CSV."
        )


def _reach(archive: zipfile.ZipFile) -> str:
    """Locates the far cell for the error message, if its XML has the usual form."""
    for member in archive.namelist():
        rows, seen = 0, {b"A"}
        for cell in _CELL_WITH_VALUE.finditer(archive.read(member)):
            rows = max(rows, int(cell[2]))
            seen.add(cell[1])
        letters = max(seen, key=lambda each: (len(each), each))
        columns = functools.reduce(lambda sum_, letter: 26 * sum_ + letter - 64, letters, 0)
        if rows * columns > MAX_CELLS:
            return f"reaches to row {rows:,} and column {letters.decode()}"
    return "is damaged or reaches too far"


def _damaged(path: str, error: Exception) -> InputError:
    return InputError(f"{path}: cannot be read as a workbook ({error}). Save it again.")
