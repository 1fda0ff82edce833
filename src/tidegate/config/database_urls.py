"""Database URLs, which a config holds without their passwords."""

import os
import re
from urllib.parse import quote, unquote

from tidegate.errors import InputError

PASSWORD = "${DB_PASSWORD}"

_URL = re.compile(r"(?!(gs|s3a?|https?|s?ftp|file|hdfs|az|abfss?)://)[a-z][a-z0-9_+]*://")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# After the user's name, or as a parameter, which an ODBC string has percent-encoded.
_PASSWORD = re.compile(
    r"(?i)(^[\w+]+://[^:/]*:)(?!\d+[/?])(.*)(?=@)"
    r"|((?:password|passwd|pwd|token|secret)(?:=|%3D))((?:(?!%3B)[^&;])+)"
)

# The passwords that were written out, which this process alone knows, by their URLs without them.
WRITTEN: dict[str, str] = {}


def is_database(source: str) -> bool:
    """A variable that stands alone, such as ${DATABASE_URL}, holds a whole URL."""
    return bool(_URL.match(source) or _VARIABLE.fullmatch(source))


def without_password(source: str) -> str:
    """Everything that is stored or shown comes from the config, so this keeps it from all."""

    def hide(found: re.Match[str]) -> str:
        is_variable = _VARIABLE.fullmatch(found[2] or found[4] or "")
        return found[0] if is_variable else (found[1] or found[3]) + PASSWORD

    hidden = _PASSWORD.sub(hide, source) if is_database(source) else source
    if hidden != source:
        WRITTEN[hidden] = source
    return hidden


def anchored(url: str, folder: str) -> str:
    """With the file of an SQLite URL taken from this folder, like any path in a config."""
    found = re.fullmatch(r"(sqlite[\w+]*:///)([^/$:].*)", url)
    return found[1] + os.path.join(os.path.abspath(folder), found[2]) if found else url


def expanded(url: str) -> tuple[str, list[str]]:
    """The URL to connect to, and the passwords in it."""
    written = WRITTEN.get(url, url)

    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InputError(f"{url}: {found[1]} is not in the environment. Set it.")
        return os.environ[found[1]]

    def password(found: re.Match[str]) -> str:
        # A variable holds the password itself, which may have any character.
        secret = found[2] or found[4] or ""
        plain = _VARIABLE.sub(value, secret) if _VARIABLE.fullmatch(secret) else unquote(secret)
        secrets.append(plain)
        return (found[1] or found[3]) + quote(plain, safe="")

    secrets: list[str] = []
    if whole := _VARIABLE.fullmatch(written):
        written = value(whole)
    return _VARIABLE.sub(value, _PASSWORD.sub(password, written)), list(filter(None, secrets))
