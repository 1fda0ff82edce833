"""JSON: an object on each line, or one array of objects. Nested objects become dotted columns."""

import functools
import io
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from tidegate import names
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.sources.formats import python_rows, text
from tidegate.sources.formats.layout import (
    MAX_COLUMNS,
    BadRow,
    Block,
    FileLayout,
    Span,
    column_names,
)
from tidegate.wording import some

MAX_DEPTH = 32

_CHUNK_BYTES = 1 << 20
_OBJECT = rb'\{\s*"(\\.|[^"\\])*"\s*:'
# Comments, and the fence around what was copied from Markdown.
_ASIDES = r"\s*(?:(?://|#|```)[^\n]*(?:\n\s*|\Z))*"
LINES_SIGNATURE = rb"(\xef\xbb\xbf)?" + _ASIDES.encode() + _OBJECT
ARRAY_SIGNATURE = rb"(\xef\xbb\xbf)?" + _ASIDES.encode() + rb"\[\s*" + _OBJECT
_BEFORE_AN_OBJECT = re.compile(rf"{_ASIDES}(?:\]\s*)?[\[,]\s*")
_END_OF_ARRAY = re.compile(rf"[\s,]*\]{_ASIDES}")
_AS_RECORDS = 'Write one object for each row, as pandas does with orient="records".'


def describe(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    encoding = text.detect_encoding(path, data.encoding)
    keys, is_one_object = _keys(path, encoding, text.stamp(path))
    # It may map columns to rows, or rows to columns, or wrap a list of rows.
    if is_one_object and not names.match(expected, keys):
        raise InputError(f"{path}: the file is one object, with {some(keys)}.\n{_AS_RECORDS}")
    return FileLayout(path, *column_names(path, keys), encoding=encoding)


@functools.lru_cache(maxsize=1024)
def _keys(path: str, encoding: str | None, stamp: str) -> tuple[tuple[str, ...], bool]:
    """Also whether there is only one row. Scans all, since writers leave out a key with no value.

    Keys that differ only as names may are one column, unless some row has both.
    """
    keys: dict[str, bool] = {}
    twins: set[str] = set()
    first: BadRow | None = None
    rows = 0
    for _, row in _rows(path, encoding):
        if isinstance(row, BadRow):
            first = first or row
            continue
        rows += 1
        twins |= _twins(tuple(row))
        for key, value in row.items():
            keys[key] = keys.get(key) or value is not None
        if len(keys) > MAX_COLUMNS:
            break
    if not keys:
        problem = first.message if first else f"{path}: every object is empty."
        raise InputError(f"{problem}\nWrite each row as one object on one line, or give an array.")
    # A nested object that is null in some rows is not a column: only its fields are.
    parents = {_fold(key[:place]) for key in keys for place, sign in enumerate(key) if sign == "."}
    columns: dict[str, str] = {}
    for key, has_value in keys.items():
        if has_value or _fold(key) not in parents:
            columns.setdefault(f" {key}" if _fold(key) in twins else _fold(key), key)
    return tuple(columns.values()), rows == 1


_fold = functools.lru_cache(maxsize=MAX_COLUMNS)(names.fold)


@functools.lru_cache(maxsize=64)
def _twins(keys: tuple[str, ...]) -> set[str]:
    first: dict[str, str] = {}
    return {_fold(key) for key in keys if first.setdefault(_fold(key), key) != key}


def read(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    exact, by_folded = set(layout.names), {_fold(name): name for name in layout.names}

    def cells(row: dict[str, Any]) -> list[Any]:
        if not row.keys() <= exact:
            row = {k if k in exact else by_folded.get(_fold(k), k): v for k, v in row.items()}
        return list(map(row.get, layout.names))

    rows = _rows(layout.path, layout.encoding)
    listed = ((line, row if isinstance(row, BadRow) else cells(row)) for line, row in rows)
    return python_rows.blocks(layout.names, listed, size)


def _rows(path: str, encoding: str | None) -> Iterator[tuple[int, dict[str, Any] | BadRow]]:
    is_array = re.match(ARRAY_SIGNATURE, text.head(path))
    unit, split = ("row", _elements) if is_array else ("line", _lines)
    for line, each in enumerate(split(path, encoding), 1):
        if not each.strip() or each.lstrip().startswith(("//", "#", "```")):
            continue
        try:
            row: dict[str, Any] = {}
            _flatten(json.loads(each), "", row, 1)
            if "\\ud" in each or "\\uD" in each:
                json.dumps(row, ensure_ascii=False).encode()  # Fails on half a surrogate pair.
            yield line, row
        except (ValueError, RecursionError) as error:
            message = f"{path}, {unit} {line}: {_problem(error)}."
            yield line, BadRow(path=path, line=line, message=message, text=each)


def _lines(path: str, encoding: str | None) -> Iterator[str]:
    for chunk in text.chunks(path, encoding, Span(), _CHUNK_BYTES):
        yield from chunk.lines.decode().split("\n")[:-1]


def _elements(path: str, encoding: str | None) -> Iterator[str]:
    """The text of each element of an array, which may be one line of any length."""
    decoder, held, done, number = json.JSONDecoder(), "", 0, 1
    with text.content(path) as stream:
        reader = io.TextIOWrapper(stream, encoding or "utf-8-sig")
        while True:
            try:
                start = found.end() if (found := _BEFORE_AN_OBJECT.match(held, done)) else len(held)
                _, done = decoder.raw_decode(held, start)
            except json.JSONDecodeError as error:
                held, done = held[done:], 0
                if len(held) < text.MAX_LINE and (more := reader.read(_CHUNK_BYTES)):
                    held += more
                    continue
                if _END_OF_ARRAY.fullmatch(held):
                    return
                raise InputError(
                    f"{path}, row {number}: this is not JSON ({error.msg}), or the array is cut "
                    "off. Export it again."
                ) from None
            yield held[start:done]
            number += 1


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
        elif name in row:
            raise ValueError(f'it has "{name}" twice')
        else:
            row[name] = python_rows.cell_text(value) if isinstance(value, list) else value


@functools.lru_cache(maxsize=MAX_COLUMNS)
def _name(prefix: str, key: str) -> str:
    return prefix + names.clean(key) or "unnamed"
