"""Tables that cannot be read: the message has the file, the true line, the column and the cure."""

import gzip
import random
import re
import zipfile

import pytest

from tests.sources.bench import check, to_score, write
from tidegate.errors import InputError

TYPES = {"note": "category", "age": "number"}
# A title, a blank line and a quoted line end put the next row on line 7.
TOP = 'Export\nnote,age,w,churn\n\n"two\nlines",30,1,yes\n,,,\n'
REST = "".join(f'"n {n}",{n},1,{"yes" if n % 2 else "no"}\n' for n in range(50))

BAD_ROWS = {
    "too many fields": ("a,1,1,no,extra", "line 7: the row has 5 fields, not 4", "Put quotes"),
    "too few fields": (
        "a,1",
        'line 7: the row has 2 fields, not 4: it ends before "w"',
        "Complete",
    ),
    "unclosed quote": ('"a,1,1,no', 'line 7, column "note": a quote is not closed', "Close it"),
    "later unclosed quote": ('a,1,1,"no', 'line 7, column "churn": a quote is not', "Close it"),
    "text": ("a,forty,1,no", 'line 7, column "age": "forty" is not a number', "Correct it"),
    "infinity": ("a,-inf,1,no", 'line 7, column "age": "-inf" is infinite', "finite number"),
    "overflow": ("a,1e39,1,no", 'line 7, column "age": "1e39" is too large', "Rescale"),
    "missing label": ("a,1,1,?", 'line 7, column "churn": the label is missing', "Fill it in"),
    "negative weight": ("a,1,-2,no", 'line 7, column "w": the weight "-2" is negative', "Correct"),
    "missing weight": ("a,1,,no", 'line 7, column "w": the weight is missing', "Fill it in"),
}


def refusal(path, types=TYPES, **settings):
    with pytest.raises(InputError) as raised:
        check(path, types, **settings)
    return str(raised.value)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("kind", BAD_ROWS)
def test_a_bad_row_stops_the_run(kind, end, tmp_path):
    row, problem, cure = BAD_ROWS[kind]
    path = write(tmp_path, f"{TOP}{row}\n{REST}".replace("\n", end))
    message = refusal(path, weight="w")
    assert message.startswith(f"{path}, {problem}")
    assert cure in message
    assert "data.max_bad_rows" in message


@pytest.mark.parametrize("kind", BAD_ROWS)
def test_a_bad_row_may_be_set_aside_and_takes_no_other_with_it(kind, tmp_path):
    row, problem, _ = BAD_ROWS[kind]
    path = write(tmp_path, f"{TOP}{row}\n{REST}{row}")
    found = check(path, TYPES, weight="w", max_bad_rows=2)
    assert found.rows["train"] == 51
    assert found.warnings[0].startswith("2 bad rows")
    assert problem in found.warnings[0]
    assert re.search(r"(?s)line 58\b.*max_bad_rows is 1", refusal(path, weight="w", max_bad_rows=1))


def test_the_limit_on_bad_rows_is_for_all_files_together(tmp_path):
    train, held_out = (write(tmp_path, f"{TOP}a,x,1,no\n{REST}", n) for n in ("a.csv", "b.csv"))
    assert refusal(train, eval=held_out, max_bad_rows=1).startswith(f"{held_out}, line 7")


def numbered(labels):
    return "note,age,churn\n" + "".join(f"a,{n},{label}\n" for n, label in enumerate(labels))


BAD_FILES = {
    "empty": ("", "the file is empty"),
    "blank": ("\n \n", "the file is empty"),
    "header alone": ("note,age,churn\n", "a header, but no rows"),
    "open quote in the header": ('note,"age,churn\na,1,no\n', "line 1: a quote is not closed"),
    "no label": ("note,age,Churned\na,1,no\n", 'no column "churn". Did you mean "Churned"'),
    "lost column": ("notes,age,churn\na,1,no\n", 'Did you mean "notes".*remove it from `features`'),
    "no header": ("1,2,no\n3,4,no\n", "no header, name its columns in data.columns"),
    "one class": (numbered(["no", "No"] * 20), 'column "churn": every row has the class'),
    "duplicate": ("note,age,age,churn\na,1,2,no\n", 'line 1: columns 2 and 3 are both named "age"'),
    "binary": (random.Random(0).randbytes(5000), "a binary file"),
    "JSON rows without names": ('[[["a", 1]]]\n', "JSON that is not read"),
    "cut-off gzip": (gzip.compress(numbered(range(500)).encode())[:-40], "damaged"),
    "cut-off Parquet": (b"PAR1\x15\x04 and no more", "cannot be read as Parquet"),
    "Cyrillic": (f"{TOP}Москва,1,1,no\n".encode("cp1251"), "line 7: .*data.encoding"),
    "regression": (numbered(n / 7 for n in range(3000)), "3,000 distinct numbers.*classifier"),
    "regression, few rows": (numbered(n // 2 for n in range(200)), "100 distinct numbers"),
    "long field": (f"{TOP}{'x' * 1_100_000},1,1,no\n", 'line 7, column "note": .*over 1 MB'),
    "long, tall field": (f'{TOP}"' + "x\n" * 600_000 + '",1,1,no\n', 'line 7, column "note".*1 MB'),
    "endless line": (TOP + "x" * 18_000_000, "line 7: the line is over 16 MB"),
    "wide": (",".join(f"c{n}" for n in range(10_001)), "10,001 columns, and the limit is 10,000"),
    "two marks": (
        "note;age;churn\na;1,5;no\nb;2,5;no\nc;3.5;yes\n",
        "line 4.*another decimal mark",
    ),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_stops_the_run(kind, tmp_path):
    content, expected = BAD_FILES[kind]
    path = write(tmp_path, content)
    message = refusal(path)
    assert message.startswith(path)
    assert re.search(f"(?s){expected}", message)


def test_a_spreadsheet_is_named_as_one(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "people.ods", "w") as archive:
        archive.writestr("content.xml", "<document/>")
    assert "Save it as .xlsx or CSV" in refusal(path)


def test_a_wrong_encoding_setting_names_the_line(tmp_path):
    path = write(tmp_path, f"{TOP}Zoë,1,1,no\n".encode("cp1252"))
    assert "line 7: this is not utf-8" in refusal(path, encoding="utf-8")


def test_too_few_names_for_a_file_without_a_header(tmp_path):
    message = refusal(write(tmp_path, REST), columns=["note", "age", "churn"])
    assert "rows have 4 fields, and data.columns names 3" in message


@pytest.mark.parametrize(
    ("text", "problem"), [("2024-02-30", "is not a date"), ("3/19/2024", "in another order")]
)
def test_a_bad_date(text, problem, tmp_path):
    path = write(tmp_path, f"day,churn\n19/3/2024,no\n20/3/2024,no\n{text},yes\n")
    assert re.search(f'line 4, column "day": .*{problem}', refusal(path, {"day": "date"}))


def test_scoring_never_drops_a_row(tmp_path):
    with pytest.raises(InputError, match='line 7, column "age"'):
        to_score(write(tmp_path, f"{TOP}a,forty,1,no\n{REST}"), TYPES, max_bad_rows=5)


@pytest.mark.parametrize("text", ["2023-02-29", "2024-13-01", "2024-03-09 25:00:00"])
def test_an_impossible_iso_date(text, tmp_path):
    path = write(tmp_path, f"day,churn\n2024-02-29,no\n{text},yes\n")
    assert f'line 3, column "day": "{text}" is not a date' in refusal(path, {"day": "date"})
