"""JSON lines: an object on each line. Nested objects become dotted columns."""

import functools
import json
from collections.abc import Collection, Iterator
from typing import Any

from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.names import clean
from tidegate.sources.formats import python_rows, text
from tidegate.sources.formats.layout import (
    MAX_COLUMNS,
    BadRow,
    Block,
    FileLayout,
    Span,
    column_names,
)

MAX_DEPTH = 32

_CHUNK_BYTES = 1 << 20


def describe(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    encoding = text.detect_encoding(path, data.encoding)
    keys = _keys(path, encoding, text.stamp(path))
    return FileLayout(path, *column_names(path, keys), encoding=encoding)


@functools.lru_cache(maxsize=1024)
def _keys(path: str, encoding: str | None, stamp: str) -> tuple[str, ...]:
    """Scans all lines, since writers leave out a key that has no value."""
    keys: dict[str, bool] = {}
    first: BadRow | None = None
    for _, row in _rows(path, encoding):
        if isinstance(row, BadRow):
            first = first or row
            continue
        for key, value in row.items():
            keys[key] = keys.get(key) or value is not None
        if len(keys) > MAX_COLUMNS:
            break
    if not keys:
        problem = first.message if first else f"{path}: every object is empty."
        raise InputError(f"{problem}\nWrite each row as one object on one line.")
    # A nested object that is null in some rows is not a column: only its fields are.
    parents = {key[:place] for key in keys for place, sign in enumerate(key) if sign == "."}
    return tuple(key for key, has_value in keys.items() if has_value or key not in parents)


def read(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    rows = (
        (line, row if isinstance(row, BadRow) else list(map(row.get, layout.names)))
        for line, row in _rows(layout.path, layout.encoding)
    )
    return python_rows.blocks(layout.names, rows, size)


def _rows(path: str, encoding: str | None) -> Iterator[tuple[int, dict[str, Any] | BadRow]]:
    chunks = text.chunks(path, encoding, Span(), _CHUNK_BYTES)
    written = (each for chunk in chunks for each in chunk.lines.decode().split("\n")[:-1])
    for line, each in enumerate(written, 1):
        if not each.strip():
            continue
        try:
            row: dict[str, Any] = {}
            _flatten(json.loads(each), "", row, 1)
            if "\\ud" in each.lower():
                json.dumps(row, ensure_ascii=False).encode()  # Fails on half a surrogate pair.
            yield line, row
        except (ValueError, RecursionError) as error:
            message = f"{path}, line {line}: {_problem(error)}."
            yield line, BadRow(path=path, line=line, message=message, text=each)


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"this is not JSON ({error.msg}, at character {error.colno})"
    if isinstance(error, RecursionError):
        return f"objects are nested more than {MAX_DEPTH} deep, which is the limit"
    if isinstance(error, UnicodeError):
        return "it has an escape that is no character"
    return str(error)


def _flatten(held: Any, prefix: str, row: dict[str, Any], depth: int) -> None:
    if not isinstance(held, dict):
        raise ValueError("this is not an object")
    if depth > MAX_DEPTH:
        raise RecursionError
    for key, value in held.items():
        name = _name(prefix, key)
        if isinstance(value, dict):
            _flatten(value, f"{name}.", row, depth + 1)
        elif row.setdefault(name, value) is not value:
            raise ValueError(f'it has "{name}" twice')


@functools.lru_cache(maxsize=MAX_COLUMNS)
def _name(prefix: str, key: str) -> str:
    return prefix + clean(key) or "unnamed"
