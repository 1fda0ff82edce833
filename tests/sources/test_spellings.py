"""Every ordinary way to write a table gives the same examples, in the same splits and order."""

import bz2
import codecs
import csv
import datetime
import gzip
import io
import itertools
import json
import lzma
import re
import unicodedata
import zipfile

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.sources.bench import HEADER, TYPES, as_csv, cell, check, people, prepare, to_score, write
from tidegate.errors import InputError

ROWS = people()
CLEAN = as_csv(ROWS)
BODY = as_csv(ROWS, header=False)


def joined(separator, quote=lambda text: re.search(r'[,"\n]', text), end="\n"):
    def field(value):
        text = cell(value) or "NA"
        return '"{}"'.format(text.replace('"', '""')) if quote(text) else text

    rows = [HEADER, *(row.values() for row in ROWS)]
    return "".join(separator.join(map(field, row)) + end for row in rows)


def pay(spell, **dialect):
    return as_csv(ROWS, spell={"pay": spell}, **dialect)


def european(value, group="."):
    return f"{value:,.2f}".translate(str.maketrans(",.", f"{group},"))


def days(pattern):
    return as_csv(ROWS, spell={"day": lambda iso: f"{datetime.date.fromisoformat(iso):{pattern}}"})


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("people.csv", text)
    return buffer.getvalue()


def as_parquet():
    table = pa.Table.from_pylist(ROWS)
    table = table.set_column(0, "name", table["name"].dictionary_encode())
    table = table.set_column(1, "age", table["age"].cast(pa.int16()))
    table = table.set_column(4, "day", table["day"].cast(pa.timestamp("us")))
    parquet.write_table(table, buffer := io.BytesIO(), row_group_size=25)
    return buffer.getvalue()


SPELLINGS = {
    "semicolons": as_csv(ROWS, delimiter=";"),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "bars": as_csv(ROWS, delimiter="|"),
    "runs of spaces": joined("   ", end="  \n"),
    "spaces and tabs": joined("  ").replace("  0", "\t0"),
    "Excel's sep line": "sep=^\n" + as_csv(ROWS, delimiter="^"),
    "UTF-8 with BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": as_csv(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16, big end first": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "UTF-16 without BOM, big end first": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "two encodings": CLEAN.encode().replace("ë".encode(), b"\xeb", 3),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("yes\n", "yes\n\n,,,\n  \n,,,,,\n"),
    "no final newline": CLEAN.rstrip(),
    "title": "Export 2024\n\n" + CLEAN,
    "title from a spreadsheet": "Export 2024,,,,,\nBy,Ann,,,,\n,,,,,\n" + CLEAN,
    "title that is a column's name": "Churn\n" + CLEAN,
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "padding": joined(" , ", end=" \n"),
    "separator after each row": joined(",", end=",\n"),
    "separator after rows only": joined(",", end=",\n").replace("churn,", "churn"),
    "separator after the header only": CLEAN.replace("churn", "churn,"),
    "row index": as_csv([{"": str(index), **row} for index, row in enumerate(ROWS)]),
    **{
        f"missing as {marker}": as_csv(ROWS, spell={"age": lambda v, m=marker: cell(v) or m})
        for marker in ("NA", "N/A", "null", "NaN", "?", " NA ")
    },
    "decimal comma": pay(lambda value: cell(value).replace(".", ","), delimiter=";"),
    "thousands points": pay(european, delimiter=";"),
    "thousands spaces": pay(lambda value: european(value, "\xa0"), delimiter=";"),
    "quoted decimal comma": pay(european),
    "thousands commas": pay("{:,}".format),
    "exponents": pay("{:.8e}".format),
    "percent": pay("{}%".format),
    "dollars": pay("${:,.2f}".format),
    "accountants' brackets": pay(lambda value: f"({-value})" if value < 0 else f"+{value}"),
    "day first": days("%d.%m.%Y"),
    "month first": days("%-m/%-d/%Y"),
    "short years": days("%d/%m/%y"),
    "month names": days("%-d %b %Y"),
    "long dates": days("%A, %B %-d, %Y"),
    "midnight": days("%Y/%m/%d 00:00:00"),
    "names in capitals": ",".join(HEADER).upper() + "\n" + BODY,
    "columns reversed": as_csv([dict(reversed(row.items())) for row in ROWS]),
    "Markdown fence": f"```csv\n{CLEAN}```\n",
    "joined files": as_csv(ROWS[:20]) + as_csv(ROWS[20:]),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "Parquet": as_parquet(),
    "JSON lines": "".join(f"{json.dumps(row)}\n" for row in ROWS),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return prepare(write(tmp_path_factory.mktemp("clean"), CLEAN))[0]


def test_the_clean_file_gives_its_own_values(clean):
    assert sorted(map(str, itertools.chain(*clean.values()))) == sorted(map(str, ROWS))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_same_examples(spelling, clean, tmp_path):
    assert prepare(write(tmp_path, SPELLINGS[spelling]))[0] == clean


@pytest.mark.parametrize(
    "spelling", ["thousands points", "day first", "month first", "Parquet", "JSON lines"]
)
def test_columns_that_no_feature_reads_give_the_same_splits(spelling, clean, tmp_path):
    splits, _ = prepare(write(tmp_path, SPELLINGS[spelling]), {"name": "category"})
    assert splits["train"] == [{"name": r["name"], "churn": r["churn"]} for r in clean["train"]]


@pytest.mark.parametrize("content", [BODY, CLEAN, "|Cross validator\n" + BODY])
def test_names_from_the_config(content, clean, tmp_path):
    assert prepare(write(tmp_path, content), columns=HEADER)[0] == clean


@pytest.mark.parametrize("source", ["", "*.csv"])
def test_many_files_each_in_its_own_dialect(source, clean, tmp_path):
    folder = tmp_path / "données 2024"
    write(folder, as_csv(ROWS[:20]), "a.csv")
    write(folder, as_csv(ROWS[20:], delimiter=";", spell={"pay": european}), "b b.csv")
    write(folder, "", "_SUCCESS")
    assert prepare(folder / source)[0] == clean


def test_settings_override_detection(clean, tmp_path):
    path = write(tmp_path, as_csv(ROWS, delimiter="~").encode("mac_roman"))
    assert prepare(path, separator="~", encoding="mac_roman")[0] == clean


def test_the_content_decides_the_compression_and_not_the_name(clean, tmp_path):
    assert prepare(write(tmp_path, CLEAN, "people.csv.gz"))[0] == clean


def test_a_title_is_reported(tmp_path):
    (warning,) = check(write(tmp_path, SPELLINGS["title"])).warnings
    assert 'skipped line 1 above the table ("Export 2024")' in warning


def column(tmp_path, cells, type_, separator=",", **settings):
    lines = [f"n{separator}x", *(f"{index}{separator}{text}" for index, text in enumerate(cells))]
    return to_score(write(tmp_path, "\n".join(lines)), {"x": type_}, key="n", **settings)["x"]


@pytest.mark.parametrize(
    ("cells", "separator", "settings", "expected"),
    [
        (['"1,234"', "5"], ",", {}, [1234, 5]),
        (["1.234"], ",", {}, [1.234]),
        (["1.234"], "\t", {}, [1.234]),
        (["1.234", "1,5"], ";", {}, [1234, 1.5]),
        (["1,234", "0,125"], ";", {}, [1.234, 0.125]),
        (["1,234", "1.5"], ";", {}, [1234, 1.5]),
        (["1,234"], ";", {"decimal": ","}, [1.234]),
        (["1,234"], ";", {"decimal": "."}, [1234]),
        (["1e3", "12%", "$5", "-$5", "5 €", "5-", "\u22125"], ",", {}, [1e3, 12, 5, -5, 5, -5, -5]),
        (["1'234.5", "12,34,567"], ";", {}, [1234.5, 1234567]),
        (["-", "-999", "0"], ",", {"missing": ["-", "-999"]}, [None, None, 0]),
    ],
)
def test_numbers(cells, separator, settings, expected, tmp_path):
    assert column(tmp_path, cells, "number", separator, **settings) == expected


def test_another_column_settles_the_decimal_mark(tmp_path):
    path = write(tmp_path, "a;b\n1.234;0,5\n")
    found = to_score(path, {"a": "number", "b": "number"})
    assert found == {"a": [1234], "b": [0.5]}


@pytest.mark.parametrize(("text", "separator"), [("1,234", ";"), ("1.234", ";"), ("1,234", "\t")])
def test_a_number_that_could_be_either_is_not_guessed(text, separator, tmp_path):
    with pytest.raises(InputError, match=r'(?s)line 3, column "x".* could be .*data\.decimal'):
        column(tmp_path, ["7", text], "number", separator)


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["09.03.2024", "13.03.2024"], {}, ["2024-03-09", "2024-03-13"]),
        (["3/9/2024", "3/13/2024"], {}, ["2024-03-09", "2024-03-13"]),
        (["3/9/2024"], {"date_order": "mdy"}, ["2024-03-09"]),
        (['"March 9th, 2024"', "9th March 2024"], {}, ["2024-03-09", "2024-03-09"]),
        (["3/3/2024", "NA"], {}, ["2024-03-03", None]),
        (["3/19/2024 1:05 PM"], {}, ["2024-03-19T13:05:00"]),
        (["2024-03-09 12:05:07.25Z"], {}, ["2024-03-09T12:05:07"]),
        (["2024-03-09T00:30+0530"], {}, ["2024-03-09T00:30:00+05:30"]),
        (["20240309", "09-Mar-24", "2024-03"], {}, ["2024-03-09", "2024-03-09", "2024-03-01"]),
    ],
)
def test_dates(cells, settings, expected, tmp_path):
    assert column(tmp_path, cells, "date", **settings) == expected


def test_day_and_month_are_never_guessed(tmp_path):
    rows = [{**row, "day": "09.03.2024"} for row in ROWS]
    path = write(tmp_path, as_csv(rows))
    with pytest.raises(InputError, match=r"(?s)line 2.*2024-03-09 or 2024-09-03.*data\.date_order"):
        check(path)
    assert prepare(path, date_order="mdy")[0]["train"][0]["day"] == "2024-09-03"


def test_training_data_settles_dates_for_eval_data_and_says_so(tmp_path):
    held_out = write(tmp_path, as_csv([{**ROWS[0], "day": "09.03.2024"}]), "eval.csv")
    splits, plan = prepare(write(tmp_path, SPELLINGS["day first"]), eval=held_out)
    assert splits["eval"][0]["day"] == "2024-03-09"
    assert any("eval.csv" in warning and "dmy" in warning for warning in plan.warnings)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["DE", "NA", "", "N/A"], ["DE", "NA", None, None]),
        (["red", "NA"], ["red", None]),
        (["00501", " State-gov ", "None"], ["00501", "State-gov", "None"]),
        (["3.0", "3", "3.10", "TRUE", "true"], ["3", "3", "3.10", "true", "true"]),
    ],
)
def test_categories(cells, expected, tmp_path):
    rows = [{"n": str(n), "x": cells[n % len(cells)], "churn": "ab"[n % 2]} for n in range(60)]
    splits, _ = prepare(write(tmp_path, as_csv(rows)), {"n": "number", "x": "category"})
    read = {row["n"]: row["x"] for row in itertools.chain(*splits.values())}
    assert [read[n] for n in range(len(cells))] == expected


def test_a_column_has_one_type_in_all_files(tmp_path):
    held_out = write(tmp_path, "age,churn\n3.5,yes\n,no\n", "eval.csv")
    splits, _ = prepare(write(tmp_path, CLEAN), {"age": "number"}, eval=held_out)
    assert {row["age"] for row in splits["eval"]} == {3.5, None}


def test_names_are_matched_across_files_and_shown_as_written(tmp_path):
    types = dict(
        zip(["größe", "Body Mass (g)", "a/b", "home.dest", "A"], TYPES.values(), strict=True)
    )
    train = write(tmp_path, ",".join([*types, "churn"]) + "\n" + BODY)
    header = "CHURN,a,HOME.DEST,A/B,body_mass_(g),GRÖSSE"
    held_out = write(tmp_path, f"{header}\nno,2024-03-09,007,2,1,Ann\n", "eval.csv")
    splits, _ = prepare(train, types, eval=held_out)
    assert splits["eval"] == [
        dict(zip([*types, "churn"], ["Ann", 1, 2, "007", "2024-03-09", "no"], strict=True))
    ]
    assert [each.name for each in check(train, types).columns] == list(types)


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["1", "2"], {"1": 30, "2": 30}),
        (["0", "1", "1", "1.0"], {"0": 15, "1": 45}),
        (["True", "True", "true", "False"], {"False": 15, "True": 45}),
        ([">50K", ">50K", ">50K.", "<=50K."], {"<=50K.": 15, ">50K": 45}),
        (["Y", "Y", "y", "N"], {"N": 15, "Y": 45}),
        (["AA", "Aa", "aa"], {"AA": 20, "Aa": 20, "aa": 20}),
        (["01", "1", "1.10", "1.1"], {"01": 15, "1": 15, "1.10": 15, "1.1": 15}),
        (["NA", "EU", "AS"], {"AS": 20, "EU": 20, "NA": 20}),
    ],
)
def test_labels(spellings, classes, tmp_path):
    rows = [{**row, "churn": spellings[index % len(spellings)]} for index, row in enumerate(ROWS)]
    path = write(tmp_path, as_csv(rows))
    found = check(path)
    assert found.labels == classes
    is_reported = any("were merged" in warning for warning in found.warnings)
    assert is_reported == (len(set(spellings)) > len(classes))
    assert {row["churn"] for row in prepare(path)[0]["train"]} == set(classes)
