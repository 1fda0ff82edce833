"""A sheet gives the examples that its CSV does, and a bad cell is named as Excel names it."""

import datetime
import zipfile

import openpyxl
import pytest

from tests.sources.bench import HEADER, as_csv, check, people, prepare, to_score, write
from tidegate.errors import InputError
from tidegate.sources.formats import workbook

ROWS = people()
CELLS = [list({**row, "day": datetime.date.fromisoformat(row["day"])}.values()) for row in ROWS]


def saved(folder, corner=(1, 1), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for down, row in enumerate(rows, corner[0]):
            for across, value in enumerate(row, corner[1]):
                sheet.cell(down, across, value)
    book.save(path := folder / "people.xlsx")
    return path


@pytest.mark.parametrize("corner", [(1, 1), (3, 2)])
@pytest.mark.parametrize("title", [[], [["Export 2024"], []]])
def test_the_same_examples_as_from_csv(title, corner, tmp_path):
    path = saved(tmp_path, corner, People=[*title, HEADER, *CELLS])
    assert prepare(path)[0] == prepare(write(tmp_path, as_csv(ROWS)))[0]


def test_the_sheet_is_the_first_or_the_one_that_is_set(tmp_path):
    path = saved(tmp_path, Few=[HEADER, *CELLS[:40]], All=[HEADER, *CELLS], Blank=[])
    found = check(path)
    assert found.rows["train"] == 40 and 'read sheet "Few"' in found.warnings[0]
    assert check(path, sheet="All").rows["train"] == 60
    with pytest.raises(InputError, match=r'no sheet "Al"\. Did you mean "All"'):
        check(path, sheet="Al")
    with pytest.raises(InputError, match='sheet "Blank" is empty'):
        check(path, sheet="Blank")


def test_a_bad_cell_is_named(tmp_path):
    path = saved(tmp_path, (3, 26), People=[HEADER, *CELLS[:4], ["Ann", "forty", *CELLS[0][2:]]])
    with pytest.raises(InputError, match='sheet "People", cell AA8, column "age": "forty"'):
        check(path)


def test_cells_keep_their_types(tmp_path):
    rows = [[2024, "code", "wait"], [1.234, 4006381333931, datetime.timedelta(hours=30)], ["1,5"]]
    types = {"2024": "number", "code": "category", "wait": "number"}
    assert to_score(saved(tmp_path, Sheet=rows), types, decimal=",") == {
        "2024": [1.234, 1.5],
        "code": ["4006381333931", None],
        "wait": [108_000, None],
    }


def test_a_workbook_past_a_limit_or_damaged_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(far := tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="row 1,048,576 and column XFD"):
        check(far)
    with zipfile.ZipFile(broken := tmp_path / "broken.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook")
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        check(broken)
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1000)
    with pytest.raises(InputError, match="unpacks to"):
        check(saved(tmp_path, People=[HEADER, *CELLS]))


@pytest.mark.parametrize(
    "far",
    [
        "<row r='1048576'><c r='XFD1048576'><v>1</v></c></row>",
        '<row><c\ns="0"\tr = "xfd1048576"><v>1</v></c></row>',
        f'<row r="1048576">{"<c/>" * 16_383}<c><v>1</v></c></row>',
        f"{'<row/>' * 3000}<row>{'<c/>' * 7000}<c><v>1</v></c></row>",
        '<row><c r="ZZZZZZ4000000000"><v>1</v></c></row>',
    ],
    ids=["quotes", "spaces", "no r", "just over", "past Excel"],
)
def test_a_far_cell_is_refused_however_it_is_spelt(far, tmp_path):
    path, table = tmp_path / "far.xlsx", [HEADER, *CELLS]
    with (
        zipfile.ZipFile(saved(tmp_path, Far=table, Near=table)) as old,
        zipfile.ZipFile(path, "w") as new,
    ):
        for name in old.namelist():
            ending = f"{far if name.endswith('sheet1.xml') else ''}</sheetData>"
            new.writestr(name, old.read(name).replace(b"</sheetData>", ending.encode()))
    with pytest.raises(InputError, match="the limit is 20,000,000 cells"):
        check(path)
    assert check(path, sheet="Near").rows["train"] == len(ROWS)
