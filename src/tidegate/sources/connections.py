"""Read-only connections that give the same values whatever the client's settings."""

import contextlib
import functools
import itertools
import os
import sqlite3
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import sqlalchemy
from pymysql.constants import FIELD_TYPE
from pymysql.converters import conversions

from tidegate.sources.formats import python_rows

CONNECT_SECONDS = 15
_PROBED_ROWS = 200

# SQLAlchemy's own choices are older drivers, which need a compiler.
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
# The only styles that psycopg reads.
_POSTGRESQL_STYLES = {"DateStyle": "ISO", "IntervalStyle": "postgres"}
# The names and values by which the clients of MySQL ask for TLS.
_TLS_PARAMETERS = ("ssl", "sslmode", "ssl_mode", "ssl-mode", "sslMode", "useSSL")
_TLS = {
    **{mode: {"verify_mode": False} for mode in ("true", "1", "require", "required")},
    "verify_ca": {"verify_mode": True, "check_hostname": False},
    **{mode: {"verify_mode": True} for mode in ("verify_identity", "verify_full")},
}
_NO_TLS = ("false", "0", "disable", "disabled")


def with_driver(address: sqlalchemy.URL) -> sqlalchemy.URL:
    return address.set(drivername=_DRIVERS.get(address.drivername, address.drivername))


@contextlib.contextmanager
def opened(address: sqlalchemy.URL, file: str | None) -> Iterator[sqlalchemy.Connection]:
    """`file` is the one that holds the database, if any."""
    dialect, driver = address.get_backend_name(), address.get_driver_name()
    arguments: dict[str, Any] = {"read_only": True} if dialect == "duckdb" and file else {}
    if dialect == "sqlite" and file:
        address = address.set(database=f"file:{quote(os.path.abspath(file))}")
        address = address.update_query_dict({"mode": "ro", "uri": "true"})
    if driver in ("psycopg", "psycopg2", "pymysql") and "connect_timeout" not in address.query:
        address = address.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
    if driver == "pymysql":
        arguments = _pymysql_arguments(address)
        address = address.difference_update_query(_TLS_PARAMETERS)
    engine = sqlalchemy.create_engine(
        address, poolclass=sqlalchemy.NullPool, connect_args=arguments
    )
    with engine.connect() as connection:
        own: Any = connection.connection.driver_connection
        if isinstance(own, sqlite3.Connection):
            own.set_authorizer(_no_other_file)
        elif dialect == "postgresql":
            connection.execution_options(postgresql_readonly=True)
        elif dialect in ("mysql", "mariadb"):
            connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
            connection.exec_driver_sql("START TRANSACTION READ ONLY")
        if driver == "psycopg":
            _prepare_psycopg(connection, own)
        elif driver == "pymysql" and "read_timeout" not in address.query:
            own._read_timeout = None  # The query itself may take any time.
        yield connection


def _no_other_file(action: int, *_: str | None) -> int:
    """`mode=ro` covers one file. VACUUM INTO attaches another too."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _pymysql_arguments(address: sqlalchemy.URL) -> dict[str, Any]:
    given = {name: str(value) for name, value in address.query.items()}
    bits = functools.partial(int.from_bytes, byteorder="big")
    arguments: dict[str, Any] = {
        "conv": {**conversions, FIELD_TYPE.BIT: bits},
        # Its connect_timeout ends before the server has said anything.
        "read_timeout": int(given.get("read_timeout", given["connect_timeout"])),
    }
    # SQLAlchemy would pass on the text "false", which is true.
    for name in given.keys() & {"ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"}:
        arguments[name] = sqlalchemy.util.asbool(given[name])
    for name in given.keys() & _TLS_PARAMETERS:
        mode = given[name].lower().replace("-", "_")
        if mode in _NO_TLS:
            arguments["ssl_disabled"] = True
        elif mode in _TLS:
            held = {key: given.get(f"ssl_{key}") for key in ("ca", "capath", "cert", "key")}
            tls: dict[str, Any] = {key: path for key, path in held.items() if path}
            is_verified = _TLS[mode]["verify_mode"] or "ca" in tls or "capath" in tls
            if is_verified and not tls.keys() & {"ca", "capath"}:
                raise ValueError(f"{name}={given[name]} needs ssl_ca, the file of certificates.")
            arguments["ssl"] = tls | _TLS[mode] | {"verify_mode": is_verified}
        elif mode not in ("prefer", "preferred"):
            raise ValueError(f"{name} must be true, false, verify_ca or verify_identity.")
    return arguments


def _prepare_psycopg(connection: sqlalchemy.Connection, own: Any) -> None:
    import psycopg  # It is installed only by those who need it.

    for name, style in _POSTGRESQL_STYLES.items():
        if not (own.info.parameter_status(name) or style).startswith(style):
            connection.exec_driver_sql(f"SET LOCAL {name} = '{style}'")

    class DateOrText(psycopg.adapt.Loader):
        """Keeps as text what Python has no value for, such as the date `infinity`."""

        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            usual: Any = psycopg.adapters.get_loader(oid, psycopg.pq.Format.TEXT)
            self._usual = usual(oid, context)

        def load(self, data: Any) -> Any:
            try:
                return self._usual.load(data)
            except psycopg.DataError:
                return bytes(data).decode()

    for type_ in ("date", "timestamp", "timestamptz", "time", "interval"):
        own.adapters.register_loader(type_, DateOrText)


def declared_booleans(connection: sqlalchemy.Connection, query: str) -> list[int]:
    """The places of the BOOLEAN columns in SQLite, whose driver does not say what is declared."""
    own = connection.connection.driver_connection
    if isinstance(own, sqlite3.Connection):
        with contextlib.suppress(sqlite3.Error):  # The query itself will say what is wrong.
            own.execute(f"CREATE TEMP VIEW tidegate_result AS {query}")
            described = own.execute("PRAGMA temp.table_info(tidegate_result)").fetchall()
            return [place for place, _, type_, *_ in described if type_.upper().startswith("BOOL")]
    return []


def rows(result: sqlalchemy.CursorResult[Any], booleans: list[int]) -> Iterator[list[Any]]:
    if result.dialect.driver == "pymysql":
        described = enumerate(result.cursor.description)
        booleans = [place for place, c in described if (c[1], c[3]) == (FIELD_TYPE.TINY, 1)]
    first = list(itertools.islice(result, _PROBED_ROWS))
    # MySQL's BOOLEAN is a TINYINT(1), in which people also keep ratings.
    booleans = [place for place in booleans if all(row[place] in (0, 1, None) for row in first)]
    compound = (bytes, bytearray, memoryview, list, dict)
    for row in itertools.chain(first, result):
        cells = [_text(cell) if isinstance(cell, compound) else cell for cell in row]
        for place in booleans:
            cells[place] = bool(cells[place]) if cells[place] in (0, 1) else cells[place]
        yield cells


def _text(cell: Any) -> str:
    """Bytes are text, which MySQL's BINARY pads with zeros, or else a UUID, or hexadecimal."""
    if isinstance(cell, list | dict):
        return python_rows.cell_text(cell)
    with contextlib.suppress(UnicodeDecodeError):
        text = bytes(cell).rstrip(b"\0").decode()
        if "".join(text.split()).isprintable() and (len(cell) != 1 or text.strip()):
            return text
    return str(uuid.UUID(bytes=bytes(cell))) if len(cell) == 16 else f"0x{cell.hex()}"
