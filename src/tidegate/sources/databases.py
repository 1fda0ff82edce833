"""Fetches a query's rows into a file, which is then hashed and read like any other table."""

import contextlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator

from tidegate import files, names
from tidegate.config import Data, database_urls
from tidegate.config.database_urls import is_database
from tidegate.errors import InputError
from tidegate.wording import some

_BUFFERED_ROWS = 200
_BLOCK_BYTES = 4 << 20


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
def temporary_folder() -> Iterator[str]:
    """For a query's rows. An error names them by their setting, as the user never sees the file."""
    with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
        try:
            yield folder
        except InputError as error:
            error.args = (by_setting(str(error)),)
            raise


def by_setting(message: str) -> str:
    """With `data.query` in place of the path of its temporary file."""
    return re.sub(
        rf"{re.escape(tempfile.gettempdir())}/tidegate-\w+/(?=data\.|related\.)", "", message
    )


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

    from tidegate.sources import connections, read_only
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
    address = connections.with_driver(address)
    dialect, file = address.get_backend_name(), database_urls.file_of(url)
    if (file or dialect == "sqlite") and not os.path.isfile(file or ""):
        raise InputError(f"{url}: no such file. Check the path.")
    read_only.require_select(query, dialect, setting)
    with contextlib.ExitStack() as stack:
        try:
            connection = stack.enter_context(connections.opened(address, file))
        except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
            raise InputError(f"{url}: its driver is not installed ({error}). Install it.") from None
        except Exception as error:  # A driver may raise anything for a bad parameter.
            why = "no connection could be made." if secrets is None else _redacted(error, secrets)
            raise InputError(f"{url}: {why}\nCheck the URL, and that the database is up.") from None
        try:
            declared = connections.declared_booleans(connection, query)
            streaming = connection.execution_options(
                stream_results=True, max_row_buffer=_BUFFERED_ROWS, no_parameters=True
            )
            result = streaming.exec_driver_sql(query)
            if not result.returns_rows:
                raise InputError(f"{setting} gives no rows. Make it a SELECT.")
            header = _distinct(list(result.keys()), setting)
            rows = enumerate(connections.rows(result, declared), 1)
            with files.open_write(path) as stream:
                blocks = python_rows.blocks(header, rows, _BLOCK_BYTES)
                python_rows.write_query(stream, header, blocks)
        except sqlalchemy.exc.SQLAlchemyError as error:
            why = _redacted(error, secrets or [])
            raise InputError(f"{url}: {why}\nCorrect {setting}. It may only read.") from None


def _distinct(header: list[str], setting: str) -> list[str]:
    header = [names.clean(name) or f"column {place}" for place, name in enumerate(header, 1)]
    if repeated := [name for name, times in Counter(header).items() if times > 1]:
        raise InputError(
            f"{setting} gives more than one column named {some(repeated)}.\nSelect each once, "
            "rename the others with AS, or join with USING."
        )
    return header


def _redacted(error: Exception, secrets: list[str]) -> str:
    message = str(getattr(error, "orig", error)).strip()
    for secret in secrets:
        message = message.replace(secret, "***")
    # A server may quote only a part of a parameter.
    joined = " ".join(secrets)
    return re.sub(r"\w{5,}", lambda word: "***" if word[0] in joined else word[0], message)
