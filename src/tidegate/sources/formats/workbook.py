"""One sheet of an Excel workbook."""

import contextlib
import dataclasses
import functools
import io
import itertools
import posixpath
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tidegate import files, names
from tidegate.config import Data
from tidegate.errors import InputError, did_you_mean
from tidegate.sources.formats import header, merged_cells, python_rows, text, workbook_trial
from tidegate.sources.formats.layout import Block, FileLayout, Span
from tidegate.wording import quote, some

SIGNATURE = rb"PK\x03\x04|\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
"""Of .xlsx and of .xls."""

# A sheet is loaded whole, at 32 bytes for each cell up to its last row and column.
MAX_UNPACKED, MAX_CELLS = 512 << 20, 20_000_000

_CELL_WITH_VALUE = re.compile(rb"<(?:\w+:)?c\s[^<>]*?\br=.([A-Z]{1,3})(\d{1,9})\b[^<>]*(?<!/)>")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_ERROR = re.compile(rb"v>#[A-Z_]+!</")


def describe(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    """Without `data.sheet`, passes over sheets, such as a cover, that have no `expected` column."""
    name, others, sheet = _sheet(path, data.sheet)
    records, wanted = _records(sheet), set(map(names.fold, expected))

    def fits(held: list[header.Record]) -> bool:
        cells = (names.fold(cell) for record in held for cell in record.cells)
        return bool(held) and not (wanted and wanted.isdisjoint(cells))

    if data.sheet is None and not fits(records):
        better = next((each for each in others if fits(_records(_sheet(path, each)[2]))), name)
        name, others, sheet = _sheet(path, better)
        records = _records(sheet)
    if not records:
        raise InputError(f"{path}: sheet {quote(name)} is empty. Name another in data.sheet.")
    found = header.locate(path, records, data, expected, unit="row")
    notes = found.notes
    if others and data.sheet is None:
        notes += (f"{path}: read sheet {quote(name)}. To read {some(others)}, set data.sheet.",)
    return dataclasses.replace(found, notes=notes, sheet=name, first_column=sheet.start[1])


def _records(sheet: Any) -> list[header.Record]:
    texts = (
        (line, [python_rows.cell_text(_whole(c)).strip() for c in row])
        for line, row in merged_cells.rows(sheet)
    )
    filled = (header.Record(line, line + 1, cells) for line, cells in texts if any(cells))
    records = list(itertools.islice(filled, header.SAMPLE_RECORDS))
    return records and merged_cells.with_one_header(records, sheet)


def read(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    *_, sheet = _sheet(layout.path, layout.sheet)
    rows = (each for each in merged_cells.rows(sheet) if each[0] >= layout.first_line)
    return python_rows.blocks(layout.names, rows, size)


def _whole(cell: Any) -> Any:
    """Excel has only floats, and a column that is headed 2024 is not called 2024.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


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
    with _reading(path):
        content, book = files.read(path), _book(path, stamp)[0]
        if content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            member, is_stale = _member(archive, name)
            if _FORMULA.search(xml := archive.read(member)):
                _refuse_unsaved(path, name, xml, is_stale)
            if _ERROR.search(xml):
                # Calamine fails on the errors of newer Excels, such as #SPILL!.
                content = _replaced(archive, member, _ERROR.sub(b"v>#N/A</", xml))
                book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        _refuse_too_large(path, content, name)
        return book.get_sheet_by_name(name)


@functools.lru_cache(maxsize=1)
def _book(path: str, stamp: str) -> tuple[CalamineWorkbook, list[str]]:
    content = files.read(path)
    with _reading(path):
        _refuse_too_large(path, content, None)  # Opening it loads the texts of all sheets.
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    tables = (each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet)
    return book, [each.name for each in tables if each.visible == SheetVisibleEnum.Visible]


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (CalamineError, zipfile.BadZipFile, zlib.error, SyntaxError, KeyError) as error:
        raise InputError(
            f"{path}: cannot be read as a workbook ({error}). Save it again, with no password."
        ) from None


def _member(archive: zipfile.ZipFile, sheet: str) -> tuple[str, bool]:
    """The sheet's file, and whether the workbook asks to be recalculated when it is opened."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheets = {each.get("name"): each.attrib for each in book.iterfind("{*}sheets/*")}
    link = {key.rpartition("}")[2]: value for key, value in sheets[sheet].items()}["id"]
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book)
    return posixpath.normpath(posixpath.join("xl", target)).lstrip("/"), is_stale


def _refuse_unsaved(path: str, sheet: str, xml: bytes, is_stale: bool) -> None:
    """Libraries compute no formula: openpyxl saves no value for one, and XlsxWriter saves 0."""
    zero, has_values = None, False
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            for cell in element.iterfind("{*}c[{*}f]"):
                saved, place = cell.findtext("{*}v"), cell.get("r", "")
                if not saved and cell.get("t") not in ("str", "inlineStr"):
                    raise _unsaved(path, sheet, place)
                zero = zero or (place if saved == "0" else None)
                has_values |= saved != "0"
            element.clear()
    if is_stale and zero is not None and not has_values:
        raise _unsaved(path, sheet, zero)


def _unsaved(path: str, sheet: str, cell: str) -> InputError:
    return InputError(
        f"{path}, sheet {quote(sheet)}, cell {cell}: the workbook has no saved value for this "
        "formula.\nOpen it in Excel or LibreOffice, recalculate and save it, or write the values."
    )


def _replaced(archive: zipfile.ZipFile, member: str, content: bytes) -> bytes:
    with zipfile.ZipFile(written := io.BytesIO(), "w") as new:
        for name in archive.namelist():
            new.writestr(name, content if name == member else archive.read(name))
    return written.getvalue()


def _refuse_too_large(path: str, content: bytes, sheet: str | None) -> None:
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    unpacked = sum(each.file_size for each in archive.infolist()) if archive else len(content)
    if unpacked > MAX_UNPACKED:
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


def _reach(archive: zipfile.ZipFile | None) -> str:
    """Locates the far cell for the error message, if its XML has the usual form."""
    for xml in map(archive.read, archive.namelist()) if archive else ():
        rows, seen = 0, {b"A"}
        for cell in _CELL_WITH_VALUE.finditer(xml):
            rows = max(rows, int(cell[2]))
            seen.add(cell[1])
        letters = max(seen, key=lambda each: (len(each), each))
        columns = functools.reduce(lambda sum_, letter: 26 * sum_ + letter - 64, letters, 0)
        if rows * columns > MAX_CELLS:
            return f"reaches to row {rows:,} and column {letters.decode()}"
    return "is damaged or reaches too far"
