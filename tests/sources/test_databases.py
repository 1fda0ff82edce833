"""A query gives the examples that its CSV does, and its password goes nowhere."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
import sqlalchemy

from tests.cloud import mysql as mysql_server
from tests.cloud.loopback import free_port
from tests.cloud.programs import installed, server
from tests.integration.harness import run, tidegate
from tests.sources.bench import TYPES, as_csv, people, prepare, write
from tidegate import files
from tidegate.config import Data, database_urls
from tidegate.errors import InputError
from tidegate.sources import databases, read_only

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


@pytest.fixture(scope="module")
def mysql(tmp_path_factory):
    with mysql_server.running(tmp_path_factory.mktemp("mysql")) as running:
        running.ask("create database shop")
        running.ask(
            "create table shop.people as with recursive n (age) as (select 1 "
            "union all select age + 1 from n where age < %s) select * from n",
            len(ROWS),
        )
        running.ask("set global log_bin_trust_function_creators = 1")
        running.ask(
            "create function shop.purged() returns int begin "
            "set session transaction_read_only = 0; delete from shop.people; return 1; end"
        )
        yield f"mysql://tidegate:{quote(mysql_server.PASSWORD)}@127.0.0.1:{running.port}/shop"


def rows(url, query, folder):
    databases.fetch(url, query, "data.query", path := f"{folder}/rows")
    return files.read(path).decode().splitlines()[1:]


WRITES = [
    "drop table people",
    "truncate table people",
    "with o as (select 1) delete from people returning *",
    "with o as (select 1) delete from people",
    "select 1; commit; drop table people",
    "select ';' /* ; */; delete from people -- ;",
]


def assert_all_refused(url, queries, folder):
    for query in [*WRITES, *queries]:
        with pytest.raises(InputError, match=r"Make it a SELECT|It may only read"):
            rows(url, query, folder)
        assert rows(url, "select count(*) from people", folder) == [f"[{len(ROWS)}]"], query


@pytest.mark.parametrize(
    "form", ["{}", "{}?mode=ro", "file:{}?mode=ro&uri=true", "file:{}?mode=rwc&uri=true"]
)
def test_sqlite_is_only_read(form, sqlite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, url = files.read("shop.db"), f"sqlite:///{form.format('shop.db')}"
    queries = ["attach 'new.db' as new", "vacuum into 'new.db'", "pragma user_version = 7"]
    assert_all_refused(url, [*queries, "pragma journal_mode = wal"], tmp_path)
    for query in queries:  # The connection refuses them too.
        address = sqlalchemy.make_url(url)
        with (
            read_only.connection(address, "shop.db") as opened,
            pytest.raises(sqlalchemy.exc.DBAPIError),
        ):
            opened.exec_driver_sql(query)
    assert files.read("shop.db") == before and sorted(os.listdir()) == ["rows", "shop.db"]
    reading = "/* a; */ select value [b;], 'C:\\', ';' from json_each('[4]'); -- drop;"
    assert rows(url, reading, tmp_path) == ['[4, "C:\\\\", ";"]']


@pytest.mark.slow
def test_postgresql_is_only_read(postgres, tmp_path):
    url = postgres.format("p4ss%40w%2Frd")
    queries = [
        "with gone as (delete from people returning *) select * from gone",
        "set transaction read write; delete from people; commit",
        "select set_config('transaction_read_only', 'off', true)",
        "select * into copied from people",
        "copy people to stdout",
    ]
    assert_all_refused(url, queries, tmp_path)
    reading = r"select current_setting('transaction_read_only'), $a$;'$a$, E'\';' /* /* */ ; */;"
    assert rows(url, reading, tmp_path) == ["""["on", ";'", "';"]"""]


@pytest.mark.slow
@pytest.mark.parametrize("parameters", ["", "?client_flag=65536&autocommit=true"])
def test_mysql_is_only_read(parameters, mysql, tmp_path):
    queries = [
        "set session transaction read write; drop table people",
        "set global max_connections = 9",
        "/*! drop table people */",
        "select 1 /*! ; set transaction_read_only = 0; commit; drop table people */",
        "select purged()",
        f"select 1 into outfile '{tmp_path}/new'",
    ]
    assert_all_refused(mysql + parameters, queries, tmp_path)
    reading = "# it's;\n(select @@transaction_read_only, 'a\\';' `b;`)"
    assert rows(mysql + parameters, reading, tmp_path) == ["""[1, "a';"]"""]


def test_another_dialect_takes_only_a_plain_select():
    for query in [*WRITES, "select 1 drop table t commit", "select * into t from u", "exec p"]:
        with pytest.raises(InputError, match="Make it a SELECT"):
            read_only.require_select(query, "mssql", "data.query")
    reading = """with t as (select truncate(x, 2), "update", u.call from u) select 'drop' from t;"""
    assert read_only.require_select(reading, "mssql", "data.query") is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending", ["?api_key=s3cret", "?port=s3cret=", "?options=-cs3cret", "s3cret;"]
)
def test_a_drivers_error_repeats_no_secret(ending, postgres, mysql, tmp_path):
    for url in (postgres.format("p4ss%40w%2Frd"), mysql):
        with pytest.raises(InputError, match="Check the URL") as refused:
            rows(url + ending, "select 1", tmp_path)
        assert not any(secret in str(refused.value) for secret in ("s3cret", "p4ss"))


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


def test_a_variable_may_hold_the_whole_url(sqlite, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_URL", sqlite)
    assert examples(tmp_path, "${SHOP_URL}") == prepare(write(tmp_path, as_csv(ROWS)))[0]
    monkeypatch.setenv("SHOP_URL", "postgresql://127.0.0.1/shop?password=s3cret")
    assert database_urls.expanded("${SHOP_URL}")[1] == ["s3cret"]
