"""A sheet gives the examples that its CSV does, and a bad cell is named as Excel names it."""

import datetime
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart

from tests.sources.bench import HEADER, as_csv, check, people, prepare, to_score, write
from tidegate.config import Data
from tidegate.dataset import sample
from tidegate.defaults import column_roles
from tidegate.errors import InputError
from tidegate.sources.formats import workbook

ROWS = people()
CELLS = [list({**row, "day": datetime.date.fromisoformat(row["day"])}.values()) for row in ROWS]


def saved(folder, corner=(1, 1), merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for down, row in enumerate(rows, corner[0]):
            for across, value in enumerate(row, corner[1]):
                sheet.cell(down, across, value)
        for cells in merged:
            sheet.merge_cells(cells)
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


@pytest.mark.parametrize("ending", ["xlsx", "xls"])
def test_a_workbook_that_libreoffice_saved(ending):
    ns, start = range(24), datetime.datetime(2024, 2, 20, 9, 30)
    expected = {
        "shop": ("category", ["Zoë"] * 12 + ["Lee, A"] * 12),
        "box width": ("number", [n + 0.5 for n in ns]),
        "box height": ("number", [n % 4 for n in ns]),
        "discount": ("number", [n / 100 for n in ns]),
        "price": ("number", [1000 + n / 4 for n in ns]),
        "day": ("date", [str(start.date() + datetime.timedelta(n)) for n in ns]),
        "at": ("date", [(start + datetime.timedelta(hours=7 * n)).isoformat() for n in ns]),
        "opens": ("number", [3600 * n + 900 for n in ns]),
        "took": ("number", [3 * 3600 * n + 5 for n in ns]),
        "member": ("category", ["true", "false", "false"] * 8),
        "ean": ("category", [str(4006381333931 + n) for n in ns]),
        "zip": ("category", ["501", "502"] * 12),
        "area": ("number", [(n + 0.5) * (n % 4) for n in ns]),
        "ratio": ("number", [None, 6, 3, 2] * 6),
        "remark": ("category", [None, "some", "some", "some"] * 6),
    }
    path = Path(__file__).parent / "saved" / f"libreoffice.{ending}"
    types = {name: type_ for name, (type_, _) in expected.items()}
    splits, plan = prepare(path, types)
    rows = sorted((row for each in splits.values() for row in each), key=lambda row: row["day"])
    for name, (_, column) in expected.items():
        assert [row[name] for row in rows] == column, name
    assert any("left out 1 row of totals" in warning for warning in plan.warnings)


@pytest.mark.parametrize(
    ("top", "merged", "names"),
    [
        ([["n", "box", None], [None, "w", "h"]], ["A1:A2", "B1:C1"], ["n", "box w", "box h"]),
        ([["n", "box", None], [None, "w", "h"]], ["B1:C1"], ["n", "box w", "box h"]),
        ([[None, "box", None], ["n", "w", "h"]], ["B1:C1"], ["n", "w", "h"]),
        ([["Title", None, None], ["n", "w", "h"]], ["A1:C1"], ["n", "w", "h"]),
        ([["n", "box", None]], ["B1:C1"], ["n", "box", "box 2"]),
        ([["n", "w", "h"], [None] * 3], ["A1:A2", "B1:B2", "C1:C2"], ["n", "w", "h"]),
        ([["a", None, "b"], ["w", "h", "w"]], ["A1:B1"], ["a w", "a h", "b w"]),
    ],
)
def test_a_merged_heading(top, merged, names, tmp_path):
    rows = [[n, n + 0.5, -n] for n in range(30)]
    path = saved(tmp_path, merged=merged, Sheet=[*top, *rows])
    found = to_score(path, dict.fromkeys(names, "number"))
    assert [list(row) for row in zip(*found.values(), strict=True)] == rows


def test_a_merged_value_fills_its_range(tmp_path):
    rows = [["a", "b", "c"], ["x", None, 1], [None, None, 2], [None, "y", 3], ["z", None, None]]
    path = saved(tmp_path, (2, 2), ["B3:C4", "D5:D6"], Sheet=rows)
    assert to_score(path, {"a": "category", "b": "category", "c": "number"}) == {
        "a": ["x", "x", None, "z"],
        "b": ["x", "x", "y", None],
        "c": [1, 2, 3, 3],
    }


def test_the_index_that_pandas_merges(tmp_path):
    frame = pd.DataFrame({"region": list("nnnsse"), "week": [1, 2, 3, 1, 2, 1], "x": range(6)})
    frame.set_index(["region", "week"]).to_excel(path := tmp_path / "index.xlsx")
    types = {"region": "category", "week": "number", "x": "number"}
    assert to_score(path, types) == frame.to_dict("list")


@pytest.mark.parametrize("value", ["", "0"], ids=["openpyxl", "XlsxWriter"])
def test_a_formula_that_was_never_computed_is_refused(value, tmp_path):
    drafted = saved(tmp_path, Sums=[["a", "b"], [1, 2], [3, "=A3*2"]], Plain=[["a"], [1]])
    with zipfile.ZipFile(drafted) as old, zipfile.ZipFile(path := tmp_path / "a.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v></v>", f"<v>{value}</v>".encode()))
    with pytest.raises(InputError, match='sheet "Sums", cell B3: the workbook has no saved value'):
        to_score(path, {"b": "number"})
    assert to_score(path, {"a": "number"}, sheet="Plain") == {"a": [1]}


def test_a_chart_is_no_table_and_any_error_is_missing(tmp_path):
    book = openpyxl.Workbook()
    for row in [["n", "x"], [1, "#SPILL!"], [2, "#CALC!"], [3, "#DIV/0!"], [4, 5]]:
        book.active.append(row)
    book.active["B2"].data_type = book.active["B3"].data_type = "e"
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    book.save(path := tmp_path / "chart.xlsx")
    assert to_score(path, {"x": "number"}) == {"x": [None, None, None, 5]}


def test_times_of_day_are_numbers(tmp_path):
    rows = [[datetime.time(n // 3, n), n % 2] for n in range(60)]
    data = Data(train=str(saved(tmp_path, Sheet=[["departs", "n"], *rows])))
    assert column_roles.roles(sample.draw(data), data)["departs"].type == "number"


def test_a_cover_sheet_is_passed_over(tmp_path):
    path = saved(tmp_path, Blank=[], Notes=[["Exported today"]], People=[HEADER, *CELLS])
    found = check(path)
    assert found.rows["train"] == 60 and 'read sheet "People"' in found.warnings[0]
