"""Database URLs. A config holds the parts that are known to be safe, and variables for the rest."""

import itertools
import os
import re
from collections.abc import Callable
from urllib.parse import quote, unquote, unquote_plus

from tidegate import urls
from tidegate.config.section import VARIABLE, expand
from tidegate.errors import InputError

_URL = re.compile(r"(?!(gs|s3a?|https?|s?ftp|file|hdfs|az|abfss?)://)[a-z][a-z0-9_+]*://")
_FILE = re.compile(r"(?:sqlite|duckdb)[\w+]*://(?::.*@)?/(file:(?://[^/]*)?)?([^?]+)")
# A password runs to the last @, since it may have any character.
_PARTS = re.compile(
    r"(?s)(?P<scheme>[\w+]+://)(?:(?P<user>[^:/?]*)(?::(?P<password>.*))?@)?"
    r"(?P<place>[^?]*)(?:\?(?P<query>.*))?"
)
_HOST = r"(?:[\w.\\${}-]*|\[[\da-fA-F:]+])(?::(?:\d+|\$\{\w+\}))?"
_PLAIN_PLACE = re.compile(rf"{_HOST}(?:,{_HOST})*(?:/[\w ./${{}}%-]*)?")
_PLAIN_VALUE = re.compile(r"[\w .,:/@+${}-]*")
_PARAMETERS = re.compile(r"[\w.-]+=[^&]*(&[\w.-]+=[^&]*)*&?")
_SAFE_PARAMETERS = {
    *("host", "port", "user", "dbname", "database", "schema", "catalog", "warehouse", "role"),
    *("service", "service_name", "unix_socket", "http_path", "location", "region", "driver"),
    *("ssl", "sslmode", "sslrootcert", "sslcert", "sslkey", "ssl_ca", "ssl_cert", "ssl_key"),
    *("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity", "channel_binding", "encrypt"),
    *("trustservercertificate", "trusted_connection", "target_session_attrs", "application_name"),
    *("timeout", "connect_timeout", "read_timeout", "charset", "client_encoding"),
    *("mode", "uri", "immutable", "cache", "nolock"),
}
# Also within an ODBC string, which is percent-encoded.
_BEFORE_A_PASSWORD = re.compile(r"(?i)(password|passwd|pwd|token|secret)(=|%3D)$")

# The URLs that were written out, which this process alone knows, by their stored forms.
WRITTEN: dict[str, str] = {}
_NAMED: dict[str, str] = {}


def is_database(source: str) -> bool:
    """A variable that stands alone, such as ${DATABASE_URL}, holds a whole URL."""
    return bool(_URL.match(source) or VARIABLE.fullmatch(source))


def without_password(source: str) -> str:
    """Everything that is stored or shown comes from the config, so this keeps secrets from all."""
    if not is_database(source):
        return urls.require_path(source)
    if (hidden := shown(source)) != source:
        WRITTEN[hidden] = source
    return hidden


def shown(source: str) -> str:
    return _replaced(source, _variable) if is_database(source) else urls.shown(source)


def anchored(url: str, folder: str) -> str:
    """With the file of an SQLite URL taken from this folder, like any path in a config."""
    found = re.fullmatch(r"(sqlite[\w+]*:///)(file:)?([^/$:].*)", url)
    if not found or found[3].startswith("file:"):
        return url
    folder = os.path.abspath(folder)
    start, prefix = (quote(folder), found[2]) if found[2] else (folder, "")
    moved = found[1] + prefix + os.path.join(start, found[3])
    if url in WRITTEN:
        WRITTEN[moved] = anchored(WRITTEN[url], folder)
    return moved


def file_of(url: str) -> str | None:
    """The file that holds the database, where the URL names one."""
    try:
        found = _FILE.match(expanded(url)[0])
    except InputError:  # A variable is not set.
        return None
    if not found or found[2].startswith((":memory:", "md:")):
        return None
    return unquote(found[2]) if found[1] else found[2]


def expanded(url: str) -> tuple[str, list[str] | None]:
    """The URL to connect to, and the secrets in it: None if they cannot be told from the rest."""
    written = WRITTEN.get(url, url)
    if VARIABLE.fullmatch(written):
        written = expand(written, url)

    def encoded(name: str, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            # A variable holds the password itself, which may have any character.
            is_password = _BEFORE_A_PASSWORD.search(f"{name}={text[: found.start()]}")
            return quote(expand(found[0], url), safe="" if is_password else "%")

        if name in ("address", "parameters"):
            return text
        return VARIABLE.sub(value, quote(text, safe="%${}") if name == "password" else text)

    def noted(name: str, text: str) -> str:
        if name == "password" or len(text) > 3:  # Not the 1 of `keepalives=1`.
            parts.append((name, text))
        return text

    parts: list[tuple[str, str]] = []
    whole = expand(_replaced(written, encoded), url)
    _replaced(whole, noted)
    if not _URL.match(whole) or any(name in ("address", "parameters") for name, _ in parts):
        return whole, None
    forms = {form for _, text in parts for form in (text, unquote(text), unquote_plus(text))}
    return whole, sorted(forms, key=len, reverse=True)


def _replaced(url: str, replace: Callable[[str, str], str]) -> str:
    """With `replace(name, text)` in the place of each part that is not known to be safe."""
    if not (found := _PARTS.fullmatch(url)):
        return url
    scheme, user, password, place, query = found.groups()
    is_plain = _PLAIN_PLACE.fullmatch(place) or _FILE.match(scheme + place)
    # If the last @ is in a parameter, there is no telling where the password ends.
    if not (is_plain and _PLAIN_VALUE.fullmatch(unquote(user or ""))) or re.search(
        r"\?[\w.-]+=", password or ""
    ):
        return scheme + replace("address", url.removeprefix(scheme))

    def parameter(pair: re.Match[str]) -> str:
        name, text = pair.groups()
        is_safe = name.lower() in _SAFE_PARAMETERS and _PLAIN_VALUE.fullmatch(unquote(text))
        return pair[0] if is_safe else f"{name}={replace(name, text)}"

    if query and _PARAMETERS.fullmatch(query):
        query = re.sub(r"([\w.-]+)=([^&]+)", parameter, query)
    elif query:
        query = replace("parameters", query)
    secret = "" if password is None else f":{password and replace('password', password)}"
    login = "" if user is None else f"{user}{secret}@"
    return scheme + login + place + ("" if query is None else f"?{query}")


def _variable(name: str, text: str) -> str:
    """Two values never share one, or two databases could pass for the same. A password may."""
    if VARIABLE.fullmatch(text):
        return text
    first = "DB_" + re.sub(r"\W", "_", name).upper()
    names = itertools.chain([first], (f"{first}_{number}" for number in itertools.count(2)))
    free = (each for each in names if name == "password" or _NAMED.setdefault(each, text) == text)
    return f"${{{next(free)}}}"
