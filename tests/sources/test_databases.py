"""A query gives the examples that its CSV does, and its password goes nowhere."""

import os
import socket
import sqlite3
import uuid
from contextlib import closing
from urllib.parse import quote

import pytest
import sqlalchemy

from tests.integration.harness import run, tidegate
from tests.sources.bench import (
    PASSWORD,
    TYPES,
    as_csv,
    batches,
    check,
    fill,
    people,
    prepare,
    to_score,
    write,
)
from tidegate import files
from tidegate.config import Data, database_urls
from tidegate.errors import InputError
from tidegate.records.dataset import Column
from tidegate.sources import connections, databases, read_only, table_files
from tidegate.sources.formats.layout import Span
from tidegate.sources.reader import ColumnRequest, Table

ROWS = people()
QUERY = "select * from people where name not like '%:x'"


def examples(folder, train, query=QUERY, **settings):
    data = databases.fetched(Data(train=train, query=query, **settings), str(folder / "queries"))
    return prepare(data.train, TYPES, eval=data.eval)[0]


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        fill(connection, "?")
    return f"sqlite:///{tmp_path}/shop.db"


def rows(url, query, folder):
    databases.fetch(url, query, "data.query", path := f"{folder}/rows")
    blocks = table_files.read(table_files.sniff(path, Data(train=path), ()), Span())
    columns = ([each.to_pylist() for each in block.columns.values()] for block in blocks)
    return [list(row) for each in columns for row in zip(*each, strict=True)]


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
        assert rows(url, "select count(*) from people", folder) == [[str(len(ROWS))]], query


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
            connections.opened(address, "shop.db") as opened,
            pytest.raises(sqlalchemy.exc.DBAPIError),
        ):
            opened.exec_driver_sql(query)
    assert files.read("shop.db") == before and sorted(os.listdir()) == ["rows", "shop.db"]
    reading = "/* a; */ select value [b;], 'C:\\', ';' from json_each('[4]'); -- drop;"
    assert rows(url, reading, tmp_path) == [["4", "C:\\", ";"]]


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
    reading = r"select current_setting('transaction_read_only'), $a$;'$a$ a, E'\';' /* /* */ ; */;"
    assert rows(url, reading, tmp_path) == [["on", ";'", "';"]]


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
    assert rows(mysql + parameters, reading, tmp_path) == [["1", "a';"]]


@pytest.mark.parametrize("dialect", ["mssql", "duckdb"])
def test_another_dialect_takes_only_a_plain_select(dialect):
    for query in [
        *WRITES,
        "select 1 drop table t commit",
        "select * into t from u",
        "exec p",
        "copy t to 'x'",
    ]:
        with pytest.raises(InputError, match="Make it a SELECT"):
            read_only.require_select(query, dialect, "data.query")
    reading = """with t as (select truncate(x, 2), "update", u.call from u) select 'drop' from t;"""
    assert read_only.require_select(reading, dialect, "data.query") is None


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
        ("{}", "select *, age from people", '^data.query gives more than one column named "age"'),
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


def scored(url, query, types, folder):
    databases.fetch(url, query, "data.query", path := f"{folder}/rows")
    return to_score(path, types)


KEY = uuid.UUID(int=0xFFEE << 100)
# A column's type, a value, the type that it is read as, and what is read.
OF_MYSQL = [
    ("tinyint", "-7", "number", -7),
    ("bigint unsigned", "18446744073709551615", "category", "18446744073709551615"),
    ("decimal(9, 3)", "1.234", "number", 1.234),
    ("decimal(24, 2)", "9007199254740993.25", "category", "9007199254740993.25"),
    ("float", "0.1", "number", 0.1),
    ("double", "1e-300", "number", 1e-300),
    ("boolean", "true", "number", 1),
    ("boolean", "false", "category", "false"),
    ("tinyint(1)", "4", "category", "4"),
    ("tinyint", "1", "category", "1"),
    ("bit(1)", "b'1'", "number", 1),
    ("bit(1)", "b'0'", "number", 0),
    ("bit(12)", "65", "number", 65),
    ("binary(16)", f"uuid_to_bin('{KEY}')", "category", str(KEY)),
    ("binary(8)", "'abc'", "category", "abc"),
    ("varbinary(8)", "x'00ff'", "category", "0x00ff"),
    ("blob", "'Zoë'", "category", "Zoë"),
    ("char(9)", "'007'", "category", "007"),
    ("varchar(9) character set latin1", "'Zoë €'", "category", "Zoë €"),
    ("text character set utf8mb4", "'a 🙂'", "category", "a 🙂"),
    ("enum('s', 'm')", "'m'", "category", "m"),
    ("set('a', 'b')", "'b,a'", "category", "a,b"),
    ("json", "'[1]'", "category", "[1]"),
    ("year", "2024", "number", 2024),
    ("date", "'2024-03-09'", "date", "2024-03-09"),
    ("datetime(3)", "'2024-03-09 15:04:05.678'", "date", "2024-03-09T15:04:05"),
    ("timestamp", "'2024-03-09 15:04:05'", "date", "2024-03-09T15:04:05"),
    ("time", "'09:30:00'", "number", 34_200),
    ("time(1)", "'-100:00:00.5'", "number", -360_000.5),
]
OF_POSTGRESQL = [
    ("numeric(24, 2)", "9007199254740993.25", "category", "9007199254740993.25"),
    ("numeric", "1.234", "number", 1.234),
    ("numeric", "'NaN'", "number", None),
    ("real", "0.1", "number", 0.1),
    ("boolean", "true", "category", "true"),
    ("uuid", f"'{KEY}'", "category", str(KEY)),
    ("bytea", r"'\x00ff'", "category", "0x00ff"),
    ("int[]", "'{1, 2}'", "category", "[1, 2]"),
    ("date", "'2024-03-09'", "date", "2024-03-09"),
    ("date", "'infinity'", "category", "infinity"),
    ("timestamptz", "'-infinity'", "category", "-infinity"),
    ("timestamp", "'2024-03-09 15:04:05'", "date", "2024-03-09T15:04:05"),
    ("timestamptz", "'2024-03-09 15:04:05Z'", "date", "2024-03-09T15:04:05"),
    ("time", "'09:30'", "number", 34_200),
    ("timetz", "'09:30+02'", "number", 34_200),
    ("interval", "'1 day 2 seconds'", "number", 86_402),
]


def assert_read_column_by_column(url, cases, folder):
    table = f"kinds_{uuid.uuid4().hex}"
    engine = sqlalchemy.create_engine(connections.with_driver(sqlalchemy.make_url(url)))
    with engine.begin() as owner:
        held = ", ".join(f"c{n} {case[0]}" for n, case in enumerate(cases))
        owner.exec_driver_sql(f"create table {table} (id int, {held})")
        given, nulls = ", ".join(case[1] for case in cases), ", null" * len(cases)
        owner.exec_driver_sql(f"insert into {table} values (1, {given}), (2{nulls})")
    engine.dispose()
    types = {f"c{n}": case[2] for n, case in enumerate(cases)}
    found = scored(url, f"select * from {table} order by id", types, folder)
    read = [(case[0], column) for case, column in zip(cases, found.values(), strict=True)]
    assert read == [(case[0], [case[3], None]) for case in cases]


@pytest.mark.slow
def test_each_type_of_mysql(mysql, tmp_path):
    assert_read_column_by_column(mysql, OF_MYSQL, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("styles", ["", "-cDateStyle=German -cIntervalStyle=iso_8601"])
def test_each_type_of_postgresql(styles, postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("PGTZ", "UTC")
    monkeypatch.setenv("PGOPTIONS", styles)
    url = postgres.format(quote(PASSWORD, safe=""))
    assert_read_column_by_column(url, OF_POSTGRESQL, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "is_encrypted"),
    [
        ("ssl=true", True),
        ("ssl-mode=REQUIRED", True),
        ("ssl=false", False),
        ("ssl_disabled=false&ssl=1", True),
    ],
)
def test_mysql_is_asked_for_tls_as_its_clients_ask(parameters, is_encrypted, mysql, tmp_path):
    url = sqlalchemy.make_url(f"{mysql}?{parameters}")
    with connections.opened(connections.with_driver(url), None) as opened:
        _, cipher = opened.exec_driver_sql("show status like 'Ssl_cipher'").one()
    assert bool(cipher) == is_encrypted
    with pytest.raises(InputError, match="needs ssl_ca"):
        rows(f"{mysql}?sslmode=verify_ca", "select 1", tmp_path)


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_server_that_never_answers_is_given_up(scheme, tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://ann@127.0.0.1:{silent.getsockname()[1]}/shop"
        with pytest.raises(InputError, match=r"(?s)time.*that the database is up"):
            rows(url, "select 1", tmp_path)


@pytest.mark.slow
def test_a_query_may_take_longer_than_connecting(mysql, tmp_path):
    assert rows(f"{mysql}?connect_timeout=1", "select sleep(1.5)", tmp_path) == [["0"]]


def test_an_error_names_the_query_and_no_temporary_file(sqlite):
    with pytest.raises(InputError, match=r'^data\.query: there is no column "pai"'):
        check(sqlite, {}, query=QUERY, label="pai")


def test_a_warning_names_the_query_and_no_temporary_file(sqlite):
    query = "select name, pay, churn from people union all select 'Total', sum(pay), '' from people"
    warnings = check(sqlite, {}, query=query).warnings
    assert any(each.startswith("data.query: left out 1 row") for each in warnings)


def test_a_database_given_by_its_path_is_told_its_url(sqlite, tmp_path):
    with pytest.raises(InputError, match=f"Give the URL {sqlite}, and a query"):
        check(tmp_path / "shop.db")


def test_the_same_rows_make_the_same_file(sqlite, tmp_path):
    for name in "ab":
        databases.fetch(sqlite, QUERY, "data.query", str(tmp_path / name))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.slow
def test_the_same_instants_are_read_alike_under_any_pgtz(postgres, tmp_path, monkeypatch):
    url, column = postgres.format(quote(PASSWORD, safe="")), Column(name="at", type="date")
    query = "select unnest(array['2024-01-09 15:00Z', '2024-07-09 15:00Z']::timestamptz[]) as at"
    for zone in ("America/Toronto", "Asia/Tokyo", "UTC"):
        monkeypatch.setenv("PGTZ", zone)
        databases.fetch(url, query, "data.query", path := f"{tmp_path}/rows")
        data = Data(train=path)
        if not column.zone:
            column = Table.open(path, data, ColumnRequest((column,))).with_format(column)
        (batch,) = batches(path, data, [column], None)
        assert column.zone == "America/Toronto"
        assert batch["at"].to_pylist() == ["2024-01-09T10:00:00-05:00", "2024-07-09T11:00:00-04:00"]
