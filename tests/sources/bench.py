"""A small table with known values, and ingest's two passes without Beam or TensorFlow."""

import csv
import datetime
import io
import random

import pyarrow as pa

from tests.dataset.passes import split_rows
from tidegate.config import Config, Data
from tidegate.dataset import sample
from tidegate.dataset.survey import survey
from tidegate.defaults import column_roles
from tidegate.pipeline import commands
from tidegate.records.dataset import Column
from tidegate.sources import stream
from tidegate.sources.reader import ColumnRequest

TYPES = {"name": "category", "age": "number", "pay": "number", "zip": "category", "day": "date"}
HEADER = [*TYPES, "churn"]
PASSWORD = "p4ss@w/rd"


def people(count=60, seed=0):
    rng = random.Random(seed)
    return [
        {
            "name": rng.choice(["Zoë", "Lee, A", 'say "hi"', "two\nlines", "Ann"]),
            "age": None if index % 9 == 4 else float(rng.randint(18, 80)),
            "pay": rng.randint(-8000, 80000) / 4,
            "zip": rng.choice(["00501", "02134", "90210"]),
            "day": str(datetime.date(2024, 1, 1) + datetime.timedelta(rng.randrange(365))),
            "churn": rng.choice(["yes", "no", "no"]),
        }
        for index in range(count)
    ]


def cell(value):
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else value


def as_csv(rows, header=True, spell=None, **dialect):
    """`spell` maps a column to a function that writes its values."""
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n", **dialect})
    writer.writerows([list(rows[0])] * header)
    for row in rows:
        writer.writerow((spell or {}).get(name, cell)(value) for name, value in row.items())
    return text.getvalue()


def write(folder, content, name="people.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def fill(connection, mark):
    connection.execute(
        "create table people (name text, age smallint, pay numeric(9, 2), zip text, day date, "
        "churn text)"
    )
    insert = f"insert into people values ({', '.join([mark] * 6)})"
    connection.cursor().executemany(insert, [list(row.values()) for row in people()])
    connection.commit()


def prepare(train, types=TYPES, **settings):
    """The rows of each split, in the order they would be written, and the plan."""
    return split_rows(Data(train=str(train), **{"label": "churn", **settings}), types)


def check(train, types=TYPES, **settings):
    data = {"train": str(train), "label": "churn", **settings}
    config = Config(name="test", data=data, features=types)
    return survey(config) if types else commands.check(config)


def batches(source, data, columns, key, warn=lambda _: None, numbered=False, label=None):
    request = ColumnRequest(tuple(columns), key, label, label_optional=True)
    typed = [*(column.name for column in columns), *filter(None, [label])]
    files = stream.tables(source, data, request)
    return stream.batches(files, typed, [key] if key else [], warn, numbered)


def to_score(source, types=TYPES, key=None, trained_order=None, kept=(), **settings):
    columns = [
        Column(name=n, type=t, date_order=trained_order, not_missing=kept) for n, t in types.items()
    ]
    data = Data(train="unread", **{"label": "churn", **settings})
    return pa.Table.from_batches(batches(str(source), data, columns, key)).to_pydict()


def inferred_features(data):
    return column_roles.features(data, column_roles.roles(sample.draw(data), data))
