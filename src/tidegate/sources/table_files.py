"""A table's files, whatever their format: finding them, and reading them a block at a time.

They may lie in folders as Spark, Hive and pandas write them.
"""

import contextlib
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from typing import Final
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files, names
from tidegate.columns import values
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.sources import totals
from tidegate.sources.formats import (
    delimited,
    header,
    json_rows,
    parquet,
    python_rows,
    text,
    workbook,
)
from tidegate.sources.formats.layout import MAX_FIELD, Block, FileLayout, Mask, Span
from tidegate.wording import count, some

BLOCK_BYTES = 4 << 20
SPAN_BYTES = 32 << 20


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
# The size of a compressed file with nothing in it.
_EMPTY_BYTES = 32
# By the folder beside the data in which each keeps its log: a pattern for a file of the log, the
# format's name, and how to get the current rows.
_VERSIONED = {
    "_delta_log": (r"\.json$", "a Delta", "deltalake.DeltaTable(path).to_pandas()"),
    "metadata": (r"\.metadata\.json$", "an Iceberg", "pyiceberg's table.scan().to_pandas()"),
    ".hoodie": (r"hoodie\.properties$", "a Hudi", 'spark.read.format("hudi")'),
}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclasses.dataclass(frozen=True)
class TableFormat:
    signature: bytes
    """A pattern for how the content begins."""
    describe: Callable[[str, Data, Collection[str]], FileLayout]
    read: Callable[[FileLayout, Span, int], Iterator[Block]]
    """Blocks of about that many bytes. A column keeps whatever Arrow type the source gives it."""
    divide: Callable[[FileLayout, int], Iterator[Span]] | None = None
    """Spans of about that many bytes, if workers can share the reading of one file."""
    unit: str = "row"
    is_typed: bool = True
    """Whether the source has types, so that a column of text is meant as text."""


# A file has the first format whose signature it fits.
FORMATS: Final = {
    "parquet": TableFormat(rb"PAR1[\x00-\x1f]", parquet.describe, parquet.read, parquet.divide),
    "json_lines": TableFormat(
        json_rows.LINES_SIGNATURE, json_rows.describe, json_rows.read, unit="line"
    ),
    "json_array": TableFormat(json_rows.ARRAY_SIGNATURE, json_rows.describe, json_rows.read),
    "workbook": TableFormat(workbook.SIGNATURE, workbook.describe, workbook.read),
    "query_rows": TableFormat(
        python_rows.QUERY_MARK, python_rows.describe_query, python_rows.read_query
    ),
    "delimited": TableFormat(
        rb"", header.describe, delimited.read, delimited.divide, unit="line", is_typed=False
    ),
}


def paths(source: str | Sequence[str]) -> list[str]:
    """The tables in files, folders and globs, each once."""
    sources = [source] if isinstance(source, str) else source
    found = (path for each in sources for path in _tables_in(each))
    return list({os.path.abspath(path): path for path in found}.values())


def _tables_in(source: str) -> list[str]:
    found = files.expand(source)
    if found != [source]:
        _refuse_versioned(source, found)
        unfinished = _WORK_FOLDERS - set(source.split("/"))
        found = [
            path
            for path in found
            if not os.path.basename(path).lower().startswith(_NOT_TABLES)
            and unfinished.isdisjoint(path.split("/"))
        ]
        found = [path for path in found if not _is_blank_part(path)] or found
    if not found:
        raise InputError(f"{source}: no such file, and no file in such a folder. Check the path.")
    return found


def _refuse_versioned(source: str, found: list[str]) -> None:
    """Such a table's folder keeps the files of rows that have been overwritten or deleted."""
    top, *stored = (p if files.is_remote(p) else os.path.abspath(p) for p in (source, *found))
    data = (os.path.dirname(path) for path in stored if path.endswith(".parquet"))
    # Above the partitions, and Iceberg's data/.
    roots = {re.sub(r"(/data)?(/[^/]+=[^/]*)*$", "", folder, count=1) for folder in data}
    for root in sorted(roots)[:1] + sorted(roots)[-1:] * (len(roots) > 1):
        for log, (pattern, kind, reader) in _VERSIONED.items():
            listed = [path for path in stored if path.startswith(f"{root}/{log}/")]
            # The source's own listing has the log, unless that is hidden or lies above it.
            if log.startswith(".") or not f"{root}/".startswith(f"{top.rstrip('/')}/"):
                with contextlib.suppress(OSError, InputError):  # The account may see only data.
                    listed = files.walk(f"{root}/{log}")
            if any(re.search(pattern, path) for path in listed):
                raise InputError(
                    f"{source}: {root} is {kind} table, whose files also hold rows that were "
                    f"overwritten or deleted.\nExport its current rows, as with {reader}."
                )


def _is_blank_part(path: str) -> bool:
    """Spark writes a text file without even a header for a partition that has no rows."""
    is_text_part = os.path.basename(path).startswith("part-") and not path.endswith(".parquet")
    return is_text_part and files.size(path) <= _EMPTY_BYTES and not text.head(path).strip()


def sniff(path: str, data: Data, expected: Collection[str]) -> FileLayout:
    """`expected` are names that the header should have, which distinguish it from a title."""
    head = text.head(path)
    name, entry = next((name, f) for name, f in FORMATS.items() if re.match(f.signature, head))
    found = dataclasses.replace(entry.describe(path, data, expected), format=name, unit=entry.unit)
    found = dataclasses.replace(found, skips_totals=header.is_trained_on(data, expected))
    partitions = _folder_columns(path, [*data.sources, *filter(None, [data.eval])], expected)
    held = names.match(partitions, found.names)
    return found.with_constants({key: partitions[key] for key in partitions if key not in held})


def _folder_columns(
    path: str, sources: Collection[str], expected: Collection[str]
) -> dict[str, str]:
    """The partition columns that the `key=value` folders above a file give its rows.

    A folder that is part of a configured source is no partition, unless its column is `expected`.
    """
    source_folders = [os.path.abspath(source) + "/" for source in sources]
    wanted = set(map(names.fold, expected))
    found: dict[str, str] = {}
    folder = os.path.dirname(os.path.abspath(path))
    while "=" in os.path.basename(folder)[1:]:
        key, _, value = (unquote(part) for part in os.path.basename(folder).partition("="))
        if names.fold(key) in wanted or not any(s.startswith(f"{folder}/") for s in source_folders):
            found = {names.clean(key): "" if value == _NO_VALUE else value.strip(), **found}
        folder = os.path.dirname(folder)
    return found


class FileBlocks:
    """A file's blocks, which can be iterated repeatedly. The first is cached."""

    def __init__(self, layout: FileLayout) -> None:
        self._layout = layout

    @functools.cached_property
    def first(self) -> Block:
        empty = dict.fromkeys(self._layout.names, pa.array([], pa.string()))
        return next(read(self._layout, Span()), None) or Block(empty, np.empty(0, np.int64))

    def __iter__(self) -> Iterator[dict[str, pa.Array]]:
        yield self.first.columns
        for block in itertools.islice(read(self._layout, Span()), 1, None):
            yield block.columns


def spans(layout: FileLayout) -> Iterator[Span]:
    """Parts of a file that workers can read independently."""
    divide = FORMATS[layout.format].divide
    return divide(layout.stored(), SPAN_BYTES) if divide else iter([Span()])


def read(layout: FileLayout, span: Span) -> Generator[Block, None, None]:
    """Leaves out empty rows, totals, and headers that repeat where files were concatenated."""
    stored = layout.stored()
    for block in _blocks(stored, span):
        if layout.skips_totals and totals.may_be_in(block):
            is_total = np.isin(block.lines, _total_lines(stored, text.stamp(layout.path)))
            if is_total.any():
                block.notes.append(_totals_note(stored))
                _keep(block, ~is_total)
        for name, value in zip(layout.names[len(stored.names) :], layout.constants, strict=True):
            block.columns[name] = pa.repeat(value or "", len(block.lines))
        yield block


@functools.lru_cache(maxsize=16)
def _total_lines(layout: FileLayout, stamp: str) -> list[int]:
    return totals.lines(_blocks(layout, Span()))


def _totals_note(layout: FileLayout) -> str:
    lines = _total_lines(layout, text.stamp(layout.path))
    return (
        f"{layout.path}: left out {count(len(lines), 'row')} of totals or averages of other rows "
        f"({layout.unit} {some(map(str, lines), spell=str)})."
    )


def _blocks(layout: FileLayout, span: Span) -> Iterator[Block]:
    entry = FORMATS[layout.format]
    for block in entry.read(layout, span, BLOCK_BYTES):
        unwrapped = {name: values.unwrapped(column) for name, column in block.columns.items()}
        block.typed = {**unwrapped, **block.typed} if entry.is_typed else {}
        block.columns = {name: values.as_text(column) for name, column in unwrapped.items()}
        _refuse_long_fields(layout, block)
        block.columns = {
            name: pc.utf8_trim_whitespace(column) for name, column in block.columns.items()
        }
        is_header = _rows_equal_to(block, ["" if n in layout.unnamed else n for n in layout.names])
        is_header &= len(layout.names) > 1
        if is_header.any():
            block.notes.append(f"{layout.path}: skipped lines that repeat the header.")
        is_empty = _rows_equal_to(block, [""] * len(layout.names))
        block.gaps = block.lines[is_empty]
        _keep(block, ~(is_header | is_empty))
        yield block


def _keep(block: Block, keep: Mask) -> None:
    if not keep.all():
        block.columns = {name: pc.filter(column, keep) for name, column in block.columns.items()}
        block.typed = {name: pc.filter(column, keep) for name, column in block.typed.items()}
        block.lines = block.lines[keep]


def _rows_equal_to(block: Block, cells: list[str]) -> Mask:
    equal = np.ones(len(block.lines), bool)
    for column, cell in zip(block.columns.values(), cells, strict=True):
        equal &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
        if not equal.any():
            break
    return equal


def _refuse_long_fields(layout: FileLayout, block: Block) -> None:
    for name, column in block.columns.items():
        if column.nbytes > MAX_FIELD:
            too_long = pc.binary_length(column).to_numpy() > MAX_FIELD
            if too_long.any():
                raise InputError(
                    f"{layout.place(block.lines[too_long][0], name)}: the field is over 1 MB, "
                    "which is the limit. Shorten it, or export the table without this column."
                )
