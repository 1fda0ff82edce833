"""Reading across the borders of blocks and spans, and reading in order to score."""

import csv
import datetime
import gzip
import random

import pyarrow as pa
import pytest

from tests.sources import bench
from tests.sources.bench import HEADER, TYPES, as_csv, cell, people, prepare, to_score, write
from tidegate.columns.number import numbers
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.sources import table_files
from tidegate.sources.reader import ColumnRequest, Table

WORDS = ["a", "Zoë", "x y", "a,b", "a;b", "a|b", 'q"q', '"', "l\nm", "l\n\nm,", "007", "t\tb", "€"]


def random_table(rng):
    """The first row settles the decimal mark and the order of day and month."""
    stems = ["x", "Body Mass (g)", "größe", "a/b", "n, total", "7"]
    types = {
        f"{rng.choice(stems)} {index}": rng.choice(["number", "category", "date"])
        for index in range(rng.randint(2, 7))
    }
    draw = {
        "number": lambda: round(rng.gauss(0, 10 ** rng.randint(0, 6)), rng.randint(0, 4)),
        "category": lambda: rng.choice(WORDS),
        "date": lambda: str(datetime.date(1990, 1, 1) + datetime.timedelta(rng.randrange(20000))),
    }
    first = {"number": 0.5, "category": "a", "date": "2024-03-19"}
    rows = [{name: first[type_] for name, type_ in types.items()}]
    for _ in range(rng.randint(0, 40)):
        row = {name: draw[t]() if rng.random() > 0.15 else None for name, t in types.items()}
        rows += [row] if any(value is not None for value in row.values()) else []
    return types, rows


def random_dialect(rng, types, rows):
    marker = rng.choice(["", "NA", "null", "?"])
    marks = str.maketrans(",.", rng.choice([",.", ".,", " ,"]))
    number = rng.choice(["{:.4f}", "{:,.4f}", "{:,}", "${:,}"])
    date = rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%-m/%-d/%Y", "%d %b %Y"])
    spell = {
        "number": lambda value: number.format(value).translate(marks),
        "category": cell,
        "date": lambda iso: f"{datetime.date.fromisoformat(iso):{date}}",
    }
    has_header = rng.random() < 0.8
    text = as_csv(
        rows,
        has_header,
        {n: lambda v, t=t: marker if v is None else spell[t](v) for n, t in types.items()},
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    text = rng.choice(["", "Export 2024\n\n"] if has_header else [""]) + text
    text = rng.choice([text, text[:-1], text + "\n\n"])
    text = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return rng.choice([bytes, gzip.compress])(content), None if has_header else list(types)


@pytest.mark.parametrize("seed", range(8))
def test_random_tables_in_random_dialects_read_back(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    for _ in range(25):
        monkeypatch.setattr(table_files, "BLOCK_BYTES", rng.choice([150, 700, 1 << 20]))
        types, rows = random_table(rng)
        content, columns = random_dialect(rng, types, rows)
        found = to_score(write(tmp_path, content), types, columns=columns)
        assert found == {name: [row[name] for row in rows] for name in types}, content


def numbered(count, quoted_at=None):
    rows = (f'"{n}",no' if n == quoted_at else f"{n},no" for n in range(4, count))
    return "\r\n".join(["Title", "", '"line","churn"', *rows])


@pytest.mark.parametrize("quoted_at", [None, 200])
def test_spans_cover_each_row_once_with_its_line(quoted_at, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "SPAN_BYTES", 300)
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 110)
    path = write(tmp_path, numbered(400, quoted_at))
    table = Table.open(path, Data(train=path), ColumnRequest((), key="line"))
    spans = list(table_files.spans(table.layout))
    read = [rows for span in spans for rows in table.read(span)]
    assert len(spans) > 3
    assert (spans[-1].line <= 200) == bool(quoted_at)
    assert [int(n) for rows in read for n in rows.typed["line"].to_pylist()] == list(range(4, 400))
    assert [n for rows in read for n in rows.lines] == list(range(4, 400))


def test_evidence_far_down_a_file_settles_its_top(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 100)
    content = "x;day;land\n" + "1.234;1/2/2024;NA\n" * 50 + "0,5;13/2/2024;DE\n"
    found = to_score(
        write(tmp_path, content), {"x": "number", "day": "date", "land": "category"}, kept=None
    )
    assert [values[0] for values in found.values()] == [1234, "2024-02-01", "NA"]


def test_small_blocks_give_the_same_examples(tmp_path, monkeypatch):
    path = write(tmp_path, as_csv(people()))
    whole, _ = prepare(path)
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 100)
    assert prepare(path)[0] == whole


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("has_label", [True, False])
def test_scoring_needs_no_label(has_label, has_header, tmp_path):
    rows = [{name: row[name] for name in (HEADER if has_label else TYPES)} for row in people()]
    found = to_score(write(tmp_path, as_csv(rows, has_header)), columns=HEADER)
    assert found == {name: [row[name] for row in rows] for name in TYPES}


def test_the_key_is_verbatim(tmp_path):
    path = write(tmp_path, "id,x\n007,1\nNA,2\n1.0,3\n,4\n")
    assert to_score(path, {"x": "number"}, key="id")["id"] == ["007", "NA", "1.0", ""]


def test_a_single_column_keeps_its_spaces(tmp_path):
    path = write(tmp_path, "home town\nNew York\nSan Jose\n")
    assert to_score(path, {"home town": "category"}) == {"home town": ["New York", "San Jose"]}


def test_the_models_date_order_is_the_last_resort(tmp_path):
    path = write(tmp_path, "day,x\n3/9/2024,1\n")
    assert to_score(path, {"day": "date"}, trained_order="mdy") == {"day": ["2024-03-09"]}
    assert to_score(path, {"day": "date"}, trained_order="mdy", date_order="dmy") == {
        "day": ["2024-09-03"]
    }
    with pytest.raises(InputError, match="date_order"):
        to_score(path, {"day": "date"})


def test_text_as_numbers():
    assert numbers.from_text(pa.array([" 1.234", "0,5", "?", None])).to_pylist() == [
        1234,
        0.5,
        None,
        None,
    ]
    with pytest.raises(ValueError, match='"forty" is not a number'):
        numbers.from_text(pa.array(["1", "forty"]))


def test_a_sparse_first_row_is_not_a_title(tmp_path):
    path = write(tmp_path, "5,,\n6,7,8\n")
    assert to_score(path, {"a": "number"}, columns=["a", "b", "c", "churn"]) == {"a": [5, 6]}


def test_what_was_skipped_is_said_once(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 110)
    path, said = write(tmp_path, numbered(100)), []
    assert len(list(bench.batches(path, Data(train=path), (), "line", said.append))) > 1
    assert said == [f'{path}: skipped line 1 above the table ("Title").']
