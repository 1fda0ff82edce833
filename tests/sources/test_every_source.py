"""One table of every column type gives the same examples from every source."""

import datetime
import decimal
import json
import random
import uuid
from urllib.parse import quote

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy
from pyarrow import parquet

from tests.sources.bench import PASSWORD, as_csv, inferred_features, prepare, write
from tidegate.api import frames
from tidegate.config import Data
from tidegate.sources import connections, databases, table_files

START = datetime.datetime(2023, 1, 1)
WORDS = ["the", "bill", "was", "late,", "again;", "Zoë", "said", '"no"', "5", "€", "日本", "a|b"]


def moment(rng):
    return START + datetime.timedelta(seconds=rng.randrange(700 * 86_400))


# Each column's type for tidegate, for Arrow and for SQL, and a draw of its value.
COLUMNS = {
    "count": ("number", pa.int64(), "integer", lambda rng: rng.randint(-50, 5000)),
    "size": ("number", pa.float64(), "float", lambda rng: round(rng.lognormvariate(0, 5), 6)),
    "price": (
        "number",
        pa.decimal128(9, 3),
        "numeric(9, 3)",
        lambda rng: decimal.Decimal(rng.randint(-9999, 99_999)).scaleb(-3),
    ),
    "opens": ("number", pa.time64("us"), "time", lambda rng: moment(rng).time()),
    "took": ("number", pa.duration("us"), "interval", lambda rng: moment(rng) - START),
    "kind": ("category", pa.string(), "text", lambda rng: rng.choice([*WORDS[:8], "a\nb"])),
    "zip": ("category", pa.string(), "text", lambda rng: rng.choice(["00501", "02134", "90210"])),
    "account": ("category", pa.int64(), "bigint", lambda rng: 2**60 + rng.randrange(4)),
    "member": ("category", pa.bool_(), "boolean", lambda rng: rng.random() < 0.5),
    "day": ("date", pa.date32(), "date", lambda rng: moment(rng).date()),
    "seen": ("date", pa.timestamp("us"), "timestamp", moment),
    "paid": (
        "date",
        pa.timestamp("us", "UTC"),
        "timestamptz",
        lambda rng: moment(rng).replace(tzinfo=datetime.timezone.utc),
    ),
    "note": ("text", pa.string(), "text", lambda rng: " ".join(rng.choices(WORDS, k=12))),
}
TYPES = {name: column[0] for name, column in COLUMNS.items()}


def drawn(seed):
    rng = random.Random(seed)
    return [
        {name: None if rng.random() < 0.1 else c[-1](rng) for name, c in COLUMNS.items()}
        | {"churn": rng.choice(["yes", "no"])}
        for _ in range(rng.randint(100, 130))
    ]


def plain(value):
    """For a source that has only numbers, booleans and text."""
    if isinstance(value, decimal.Decimal):
        return float(value)
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return str(value) if is_time else value


def as_arrow(rows):
    schema = [*((name, column[1]) for name, column in COLUMNS.items()), ("churn", pa.string())]
    return pa.Table.from_pylist(rows, pa.schema(schema))


def to_csv(rows, folder):
    spell = {"member": lambda value: "" if value is None else json.dumps(value)}
    return write(folder, as_csv(rows, spell=spell))


def to_parquet(rows, folder):
    parquet.write_table(as_arrow(rows), folder / "table", row_group_size=40)
    return folder / "table"


def to_json_lines(rows, folder):
    return write(folder, "".join(f"{json.dumps(row, default=plain)}\n" for row in rows))


def to_json_array(rows, folder):
    return write(folder, json.dumps(rows, default=plain, indent=1))


def to_workbook(rows, folder):
    book = openpyxl.Workbook()
    book.active.append(list(rows[0]))
    for row in rows:
        # Excel has no zones, and no more than 15 digits.
        as_text = {name: row[name] and str(row[name]) for name in ("paid", "account")}
        book.active.append(list((row | as_text).values()))
    book.save(folder / "table.xlsx")
    return folder / "table.xlsx"


def to_dataframe(rows, folder):
    frame = pd.DataFrame(rows).assign(account=pd.array([row["account"] for row in rows], "Int64"))
    return write(folder, frames.as_parquet(frame.astype({"kind": "category"})))


def to_arrow(rows, folder):
    return write(folder, frames.as_parquet(as_arrow(rows)))


def to_database(rows, folder, url):
    table, held = f"t{uuid.uuid4().hex}", ", ".join(f"{n} {c[2]}" for n, c in COLUMNS.items())
    address = connections.with_driver(sqlalchemy.make_url(url))
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).begin() as owner:
        owner.exec_driver_sql(f"create table {table} ({held}, churn text)")
        marks = ", ".join(f":{name}" for name in rows[0])
        owner.execute(sqlalchemy.text(f"insert into {table} values ({marks})"), rows)
    databases.fetch(url, f"select * from {table}", "data.query", path := f"{folder}/rows")
    return path


def to_sqlite(rows, folder):
    rows = [{name: plain(value) for name, value in row.items()} for row in rows]
    return to_database(rows, folder, f"sqlite:///{folder}/shop.db")


def assert_as_from_csv(writer, seed, folder, monkeypatch):
    rows = drawn(seed)
    (folder / "csv").mkdir()
    reference = to_csv(rows, folder / "csv")
    expected, _ = prepare(reference, TYPES)
    kinds = {n: f.type for n, f in inferred_features(Data(train=reference, label="churn")).items()}
    assert sum(map(len, expected.values())) == len(rows) and kinds == TYPES

    monkeypatch.setattr(table_files, "BLOCK_BYTES", [4 << 20, 16_000][seed % 2])
    path = str(writer(rows, folder))
    assert prepare(path, TYPES)[0] == expected
    found = inferred_features(Data(train=path, label="churn"))
    assert {name: feature.type for name, feature in found.items()} == TYPES


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "writer",
    [to_parquet, to_json_lines, to_json_array, to_workbook, to_sqlite, to_dataframe, to_arrow],
)
def test_the_same_examples_and_types(writer, seed, tmp_path, monkeypatch):
    assert_as_from_csv(writer, seed, tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_same_from_postgresql(seed, postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("PGTZ", "UTC")
    url = postgres.format(quote(PASSWORD, safe=""))
    assert_as_from_csv(lambda *given: to_database(*given, url), seed, tmp_path, monkeypatch)
