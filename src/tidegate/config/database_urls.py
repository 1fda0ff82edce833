"""Database URLs, which a config holds without their passwords."""

import os
import re
from urllib.parse import quote, unquote

from tidegate.config.variables import VARIABLE, expand
from tidegate.errors import InputError

PASSWORD = "${DB_PASSWORD}"

_URL = re.compile(r"(?!(gs|s3a?|https?|s?ftp|file|hdfs|az|abfss?)://)[a-z][a-z0-9_+]*://")
# After the user's name, or as a parameter, which an ODBC string has percent-encoded.
_PASSWORD = re.compile(
    r"(?i)(^[\w+]+://[^:/]*:)(?!\d+[/?])(.*)(?=@)"
    r"|((?:password|passwd|pwd|token|secret)(?:=|%3D))((?:(?!%3B)[^&;])+)"
)

# The passwords that were written out, which this process alone knows, by their URLs without them.
WRITTEN: dict[str, str] = {}


def is_database(source: str) -> bool:
    """A variable that stands alone, such as ${DATABASE_URL}, holds a whole URL."""
    return bool(_URL.match(source) or VARIABLE.fullmatch(source))


def without_password(source: str) -> str:
    """Everything that is stored or shown comes from the config, so this keeps it from all."""

    def hide(found: re.Match[str]) -> str:
        is_variable = VARIABLE.fullmatch(found[2] or found[4] or "")
        return found[0] if is_variable else (found[1] or found[3]) + PASSWORD

    hidden = _PASSWORD.sub(hide, source) if is_database(source) else source
    if hidden != source:
        WRITTEN[hidden] = source
    return hidden


def anchored(url: str, folder: str) -> str:
    """With the file of an SQLite URL taken from this folder, like any path in a config."""
    found = re.fullmatch(r"(sqlite[\w+]*:///)([^/$:].*)", url)
    return found[1] + os.path.join(os.path.abspath(folder), found[2]) if found else url


def file_of(url: str) -> str | None:
    """The file that holds the database, where the URL names one."""
    try:
        found = re.match(
            r"(?i)(?:sqlite|duckdb)[\w+]*:///(file:(?://[^/]*)?)?([^?]+)", expanded(url)[0]
        )
    except InputError:  # A variable is not set.
        return None
    return found and (unquote(found[2]) if found[1] else found[2])


def expanded(url: str) -> tuple[str, list[str]]:
    """The URL to connect to, and the passwords in it."""
    written = WRITTEN.get(url, url)

    def password(found: re.Match[str]) -> str:
        # A variable holds the password itself, which may have any character.
        secret = found[2] or found[4] or ""
        plain = expand(secret, url) if VARIABLE.fullmatch(secret) else unquote(secret)
        secrets.append(plain)
        return (found[1] or found[3]) + quote(plain, safe="")

    secrets: list[str] = []
    if VARIABLE.fullmatch(written):
        written = expand(written, url)
    return expand(_PASSWORD.sub(password, written), url), list(filter(None, secrets))
