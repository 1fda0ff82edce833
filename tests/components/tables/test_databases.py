"""A query gives the examples that its CSV does, and its password goes nowhere."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.cloud.loopback import free_port
from tests.cloud.programs import installed, server
from tests.components.tables.bench import TYPES, as_csv, people, prepare, write
from tests.integration.harness import run, tidegate
from tidegate import files
from tidegate.components.tables import databases
from tidegate.config import Data, database_urls
from tidegate.errors import InputError

ROWS = people()
QUERY = "select * from people where name not like '%:x'"
PASSWORD = "p4ss@w/rd"


def examples(folder, train, query=QUERY, **settings):
    data = databases.fetched(Data(train=train, query=query, **settings), str(folder / "queries"))
    return prepare(data.train, TYPES, eval=data.eval)[0]


def fill(connection, mark):
    connection.execute(
        "create table people (name text, age smallint, pay numeric(9, 2), zip text, day date, "
        "churn text)"
    )
    insert = f"insert into people values ({', '.join([mark] * 6)})"
    connection.cursor().executemany(insert, [list(row.values()) for row in ROWS])
    connection.commit()


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        fill(connection, "?")
    return f"sqlite:///{tmp_path}/shop.db"


@pytest.fixture(scope="module")
def postgres():
    import psycopg

    # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
    user = ["setpriv", "--reuid=nobody", "--clear-groups", "--regid=nogroup"] * (os.geteuid() == 0)
    with tempfile.TemporaryDirectory() as folder:
        (secret := Path(folder, "password")).write_text(PASSWORD)
        if user:
            shutil.chown(folder, "nobody")
        data, port = ["-D", f"{folder}/data"], free_port()
        initdb = [installed(".venv-servers", "initdb"), *data, "-U", "ann", "-E", "utf8", "-N"]
        asking = ["--auth=password", f"--pwfile={secret}"]
        subprocess.run([*user, *initdb, *asking], check=True, capture_output=True)
        listening = ["-h", "127.0.0.1", "-p", str(port), "-k", ""]
        command = [*user, installed(".venv-servers", "postgres"), *data, *listening]
        with server(command, port, Path(folder, "log")):
            address = {"host": "127.0.0.1", "port": port, "dbname": "postgres"}
            ready = [installed(".venv-servers", "pg_isready"), "-h", "127.0.0.1", "-p", str(port)]
            while subprocess.run(ready, capture_output=True, check=False).returncode == 1:
                time.sleep(0.1)
            with psycopg.connect(**address, user="ann", password=PASSWORD) as connection:
                fill(connection, "%s")
            yield f"postgresql://ann:{{}}@127.0.0.1:{port}/postgres"


def test_sqlite_gives_the_examples_of_the_csv(sqlite, tmp_path):
    assert examples(tmp_path, sqlite) == prepare(write(tmp_path, as_csv(ROWS)))[0]


@pytest.mark.slow
@pytest.mark.parametrize("password", ["p4ss%40w%2Frd", "${SHOP_PASSWORD}"])
def test_postgresql_gives_the_examples_of_the_csv(password, postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    found = examples(tmp_path, postgres.format(password))
    assert found == prepare(write(tmp_path, as_csv(ROWS)))[0]
    with pytest.raises(InputError, match="authentication failed") as refused:
        examples(tmp_path, postgres.format("s3cret"))
    assert "s3cret" not in str(refused.value)


@pytest.mark.slow
def test_a_query_is_trained_on_once_and_its_password_is_stored_nowhere(postgres, tmp_path):
    url, root, out = postgres.format("p4ss%40w%2Frd"), tmp_path / "root", tmp_path / "out.csv"
    query = "select n id, sin(n) x, sin(n) + cos(7 * n) / 3 > 0 up from generate_series(1, {}) n"
    job = write(tmp_path, "data: {label: up, key: id}\nfeatures: {x: number}\n", "job.yaml")
    sets = [f"data.train={url}", f"data.query={query.format(1500)}", "train.epochs=5"]

    first = run(job, root, sets=sets)
    assert first["status"] == "pushed" and first["metrics"]["accuracy"] > 0.85
    assert run(job, root, sets=sets)["status"] == "unchanged"
    tidegate(
        "predict", job, url, "--query", query.format(3), "--out", out, "--root", root, sets=sets
    )
    answers = [line.split(",")[:2] for line in out.read_text().splitlines()[1:3]]
    assert answers == [["1", "true"], ["2", "true"]]
    assert not [path for path in files.walk(str(root)) if b"p4ss" in files.read(path)]


def test_the_eval_query_runs_on_the_same_database(sqlite, tmp_path):
    splits = examples(tmp_path, sqlite, eval_query="select * from people limit 7")
    assert len(splits["eval"]) == 7


@pytest.mark.parametrize(
    ("url", "query", "problem"),
    [
        ("{}", None, "is a database. Give data.query"),
        ("{}", "select * from nobody", "(?s)no such table: nobody.*Correct data.query"),
        ("{}", "select * from people where 0", "no rows"),
        ("{}", "delete from people", "Make it a SELECT"),
        ("{}", "select *, age from people", 'both named "age"'),
        (
            "{}",
            "select name, 'x' age, pay, zip, day, churn from people",
            'data.query, row 1, column "age"',
        ),
        ("{}.gone", QUERY, "no such file"),
        ("sqlite:///${{TIDEGATE_TEST_UNSET}}", QUERY, "TIDEGATE_TEST_UNSET is not in the env"),
        ("nosuchbase://127.0.0.1/x", QUERY, "driver is not installed"),
    ],
)
def test_a_bad_source_is_named_and_changes_nothing(url, query, problem, sqlite, tmp_path):
    with pytest.raises(InputError, match=problem):
        examples(tmp_path, url.format(sqlite), query)
    assert sum(map(len, examples(tmp_path, sqlite).values())) == len(ROWS)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:s3cret@127.0.0.1/shop",
        "postgresql://ann:s3cret?@x@127.0.0.1:5432/shop?sslmode=require",
        "postgresql://127.0.0.1/shop?user=ann&password=s3cret",
        "trino://ann@127.0.0.1/shop?access_token=s3cret",
        "mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Ds3cret%3BDSN%3Dshop",
    ],
)
def test_a_config_holds_no_password_and_the_process_can_still_connect(url):
    data = Data(train=url, query=QUERY, eval_query=QUERY)
    assert "s3cret" not in data.model_dump_json() + repr(data)
    assert Data.model_validate_json(data.as_json()) == data
    assert unquote(database_urls.expanded(data.train)[0]) == unquote(url)


def test_what_is_no_password_is_stored_as_written():
    for url in ("postgresql://${USER}:${SECRET}@127.0.0.1:5432/shop", "gs://b/password=x.csv"):
        assert Data(train=url).train == url


def test_a_variable_may_hold_the_whole_url(sqlite, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_URL", sqlite)
    assert examples(tmp_path, "${SHOP_URL}") == prepare(write(tmp_path, as_csv(ROWS)))[0]
    monkeypatch.setenv("SHOP_URL", "postgresql://127.0.0.1/shop?password=s3cret")
    assert database_urls.expanded("${SHOP_URL}")[1] == ["s3cret"]
