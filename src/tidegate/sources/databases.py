"""Fetches a query's rows into a file, which is then hashed and read like any other table."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator

from tidegate import files
from tidegate.config import Data, database_urls
from tidegate.config.database_urls import is_database
from tidegate.errors import InputError

# SQLAlchemy's own choices are older drivers, which need a compiler.
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_BATCH_ROWS = 2000


def located(data: Data, folder: str) -> Data:
    """With each database replaced by the file in `folder` that `fetched` writes its rows to."""
    found = {key: os.path.join(folder, setting) for key, (_, setting, _) in _queries(data).items()}
    return data.model_copy(update=found) if found else data


def fetched(data: Data, folder: str) -> Data:
    """Runs the queries, if there are any, and gives the settings by which to read their rows."""
    for url, setting, query in _queries(data).values():
        fetch(url, query, setting, os.path.join(folder, setting))
    return located(data, folder)


@contextlib.contextmanager
def fetched_for_now(data: Data) -> Iterator[Data]:
    """Fetches into a temporary folder, for a command that has no run root."""
    with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
        yield fetched(data, folder)


def _queries(data: Data) -> dict[str, tuple[str, str, str | None]]:
    """For `train` and `eval`: the URL, the name of its query's setting, and the query."""
    found: dict[str, tuple[str, str, str | None]] = {}
    if is_database(data.sources[0]):
        found["train"] = data.sources[0], "data.query", data.query
    if data.eval and is_database(data.eval):
        found["eval"] = data.eval, "data.eval_query", data.eval_query
    return found


def fetch(url: str, query: str | None, setting: str, path: str) -> None:
    import sqlalchemy  # Slow to import, and most tables are files.

    from tidegate.sources import read_only
    from tidegate.sources.formats import python_rows

    url = database_urls.without_password(url)
    if not query:
        raise InputError(f"{url} is a database. Give {setting}, such as 'select * from orders'.")
    whole, secrets = database_urls.expanded(url)
    try:
        address = sqlalchemy.make_url(whole)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise InputError(
            f"{url}: this is no database URL. Write it like postgresql://user@host:5432/name."
        ) from None
    address = address.set(drivername=_DRIVERS.get(address.drivername, address.drivername))
    dialect, file = address.get_backend_name(), database_urls.file_of(url)
    if (file or dialect == "sqlite") and not os.path.isfile(file or ""):
        raise InputError(f"{url}: no such file. Check the path.")
    read_only.require_select(query, dialect, setting)
    with contextlib.ExitStack() as stack:
        try:
            connection = stack.enter_context(read_only.connection(address, file))
        except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
            raise InputError(f"{url}: its driver is not installed ({error}). Install it.") from None
        except Exception as error:  # A driver may raise anything for a bad parameter.
            why = "no connection could be made." if secrets is None else _redacted(error, secrets)
            raise InputError(f"{url}: {why}\nCheck the URL, and that the database is up.") from None
        try:
            streaming = connection.execution_options(stream_results=True, no_parameters=True)
            result = streaming.exec_driver_sql(query)
            if not result.returns_rows:
                raise InputError(f"{setting} gives no rows. Make it a SELECT.")
            with files.open_write(path) as stream:
                python_rows.write_query(stream, list(result.keys()), result.partitions(_BATCH_ROWS))
        except sqlalchemy.exc.SQLAlchemyError as error:
            why = _redacted(error, secrets or [])
            raise InputError(f"{url}: {why}\nCorrect {setting}. It may only read.") from None


def _redacted(error: Exception, secrets: list[str]) -> str:
    message = str(getattr(error, "orig", error)).strip()
    for secret in secrets:
        message = message.replace(secret, "***")
    # A server may quote only a part of a parameter.
    joined = " ".join(secrets)
    return re.sub(r"\w{5,}", lambda word: "***" if word[0] in joined else word[0], message)
