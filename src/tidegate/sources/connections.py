"""Read-only connections that give the same values whatever the client's settings."""

import contextlib
import functools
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


def rows(result: sqlalchemy.CursorResult[Any]) -> Iterator[list[Any]]:
    compound = (bytes, bytearray, memoryview, list, dict)
    return ([_text(c) if isinstance(c, compound) else c for c in row] for row in result)


def _text(cell: Any) -> str:
    """Bytes are text, which MySQL's BINARY pads with zeros, or else a UUID, or hexadecimal."""
    if isinstance(cell, list | dict):
        return python_rows.cell_text(cell)
    with contextlib.suppress(UnicodeDecodeError):
        text = bytes(cell).rstrip(b"\0").decode()
        if "".join(text.split()).isprintable() and (len(cell) != 1 or text.strip()):
            return text
    return str(uuid.UUID(bytes=bytes(cell))) if len(cell) == 16 else f"0x{cell.hex()}"
