"""Connections through which a query can change nothing.

A rollback is not enough: sqlite3 opens a transaction only for plain DML, and MySQL commits DDL at
once. So the session is read-only, and the query is one SELECT, which cannot switch that off.
"""

import contextlib
import os
import re
import sqlite3
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import sqlalchemy

from tidegate.errors import InputError

_STANDARD = r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\r\n]*"""
_ESCAPED = r"'(?:\\.|[^'\\])*'"
_COMMENT = r"/\*.*?\*/"
_NESTED_COMMENT = rf"/\*(?:{_COMMENT}|.)*?\*/"
_DOLLARS = r"(?<![\w$])(?P<tag>\$\w*\$).*?(?P=tag)"
# MySQL executes the content of /*! … */.
_MYSQL = rf"""{_ESCAPED}|"(?:\\.|[^"\\])*"|`[^`]*`|(?:--\s|#)[^\n]*|/\*(?!M?!).*?\*/"""
# The strings, quoted names and comments of each dialect that has read-only sessions.
_NOT_CODE = {
    "sqlite": rf"{_STANDARD}|{_COMMENT}|\[[^]]*]",
    "postgresql": rf"\bE{_ESCAPED}|{_STANDARD}|{_NESTED_COMMENT}|{_DOLLARS}",
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
}
_FIRST_KEYWORDS = ("select", "with", "values", "table", "from")
# Before a bracket, two of them are functions. SQL Server needs no semicolon between statements.
_WRITES = (
    r"(?:insert|truncate)(?!\s*\()|update|delete|merge|into|drop|alter|create|grant|revoke|deny"
    r"|commit|exec|execute|call|backup|restore|dbcc|kill|shutdown|disable|writetext|updatetext"
)


def require_select(query: str, dialect: str, setting: str) -> None:
    """An unknown dialect has no other guard, so its query must pass under every known syntax."""
    known = _NOT_CODE.get(dialect)
    forbidden = "outfile|dumpfile" if known else _WRITES
    for not_code in [known] if known else _NOT_CODE.values():
        code = re.sub(f"(?is){not_code}", " ", query).lower()
        first = re.match(r"[\s(\ufeff]*(\w*)", code)
        if code.partition(";")[2].strip():
            problem = "has more than one statement"
        elif not first or first[1] not in _FIRST_KEYWORDS:
            problem = "does not begin with SELECT or WITH"
        elif word := re.search(rf"(?<![\w.])(?:{forbidden})\b", code):
            problem = f"has {word[0].upper()}, which may write (if that is a name, quote it)"
        else:
            continue
        raise InputError(f"{setting} {problem}. tidegate only reads a database. Make it a SELECT.")


@contextlib.contextmanager
def connection(address: sqlalchemy.URL, file: str | None) -> Iterator[sqlalchemy.Connection]:
    """`file` is the one that holds the database, if any."""
    dialect = address.get_backend_name()
    arguments: dict[str, Any] = {"read_only": True} if dialect == "duckdb" and file else {}
    if dialect == "sqlite" and file:
        address = address.set(database=f"file:{quote(os.path.abspath(file))}")
        address = address.update_query_dict({"mode": "ro", "uri": "true"})
    engine = sqlalchemy.create_engine(
        address, poolclass=sqlalchemy.NullPool, connect_args=arguments
    )
    with engine.connect() as opened:
        if isinstance(driver := opened.connection.driver_connection, sqlite3.Connection):
            driver.set_authorizer(_no_other_file)
        elif dialect == "postgresql":
            opened.execution_options(postgresql_readonly=True)
        elif dialect in ("mysql", "mariadb"):
            opened.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
            opened.exec_driver_sql("START TRANSACTION READ ONLY")
        yield opened


def _no_other_file(action: int, *_: str | None) -> int:
    """`mode=ro` covers one file. VACUUM INTO attaches another too."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK
