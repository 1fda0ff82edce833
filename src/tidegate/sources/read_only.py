"""Refuses a query that could change anything.

A rollback is not enough: sqlite3 opens a transaction only for plain DML, and MySQL commits DDL at
once. So the session is read-only, and the query is one SELECT, which cannot switch that off.
"""

import re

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
