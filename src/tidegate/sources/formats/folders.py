"""Folders of tables, as Spark, Hive and pandas write them."""

import os
from collections.abc import Collection
from urllib.parse import unquote

from tidegate import files, names
from tidegate.errors import InputError

# Spark and Hadoop leave markers beside their tables, Excel a lock, and people notes.
_NOT_TABLES = (
    "_success",
    "_metadata",
    "_common_metadata",
    "_committed",
    "_started",
    "readme",
    "~$",
)
_WORK_FOLDERS = {"_temporary", "_spark_metadata"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def tables_in(source: str) -> list[str]:
    found = files.expand(source)
    if found != [source]:
        unfinished = _WORK_FOLDERS - set(source.split("/"))
        found = [
            path
            for path in found
            if not os.path.basename(path).lower().startswith(_NOT_TABLES)
            and unfinished.isdisjoint(path.split("/"))
        ]
    if not found:
        raise InputError(f"{source}: no such file, and no file in such a folder. Check the path.")
    return found


def columns_of(path: str, sources: Collection[str], expected: Collection[str]) -> dict[str, str]:
    """What the `key=value` folders around a file say of all its rows.

    One that a source spells out only says where the table lies, unless its column is `expected`.
    """
    spelt_out = [os.path.abspath(source) + "/" for source in sources]
    wanted = set(map(names.fold, expected))
    found: dict[str, str] = {}
    folder = os.path.dirname(os.path.abspath(path))
    while "=" in os.path.basename(folder)[1:]:
        key, _, value = (unquote(part) for part in os.path.basename(folder).partition("="))
        if names.fold(key) in wanted or not any(s.startswith(f"{folder}/") for s in spelt_out):
            found = {names.clean(key): "" if value == _NO_VALUE else value.strip(), **found}
        folder = os.path.dirname(folder)
    return found
