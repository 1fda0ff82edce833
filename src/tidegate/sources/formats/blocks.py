"""A file's rows, whatever its format, a block at a time."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import typed
from tidegate.errors import InputError
from tidegate.records.base import Value
from tidegate.sources.formats import FORMATS
from tidegate.sources.formats.layout import FileLayout, Span

MAX_FIELD = 1 << 20
BLOCK_BYTES = 4 << 20
SPAN_BYTES = 32 << 20

Integers = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]


class BadRow(Value):
    path: str
    line: int
    message: str
    """Place and problem."""
    cure: str = "Correct it"
    text: str = ""


@dataclass
class Block:
    columns: dict[str, pa.Array]
    """Every column, under the file's name for it. From `read`, it is trimmed text with no null."""
    lines: Integers
    bad: list[BadRow] = field(default_factory=list)
    """Rows that could not be cut into these columns."""
    notes: list[str] = field(default_factory=list)
    typed: dict[str, pa.Array] = field(default_factory=dict)
    """The columns as the source holds them, if it has types."""
    gaps: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """The lines of the rows that were left out because every cell is empty."""


def empty(layout: FileLayout) -> Block:
    return Block(dict.fromkeys(layout.names, pa.array([], pa.string())), np.empty(0, np.int64))


def spans(layout: FileLayout) -> Iterator[Span]:
    """Parts of a file that workers can read apart from each other."""
    entry = FORMATS[layout.format]
    return entry.code.divide(layout.stored(), SPAN_BYTES) if entry.is_divisible else iter([Span()])


def read(layout: FileLayout, span: Span) -> Generator[Block, None, None]:
    """Empty rows, and headers that come again where files were joined, are left out."""
    stored, entry = layout.stored(), FORMATS[layout.format]
    for block in entry.code.read(stored, span, BLOCK_BYTES):
        plain = {name: typed.plain(column) for name, column in block.columns.items()}
        block.typed = {**plain, **block.typed} if entry.is_typed else {}
        block.columns = {name: typed.as_text(column) for name, column in plain.items()}
        _refuse_long_fields(layout, block)
        block.columns = {
            name: pc.utf8_trim_whitespace(column) for name, column in block.columns.items()
        }
        _keep_rows(stored, block)
        for name, value in zip(layout.names[len(stored.names) :], layout.constants, strict=True):
            block.columns[name] = pa.repeat(value or "", len(block.lines))
        yield block


def _keep_rows(layout: FileLayout, block: Block) -> None:
    is_header = _rows_equal_to(block, ["" if n in layout.unnamed else n for n in layout.names])
    is_header &= len(layout.names) > 1
    if is_header.any():
        block.notes.append(f"{layout.path}: skipped lines that repeat the header.")
    is_empty = _rows_equal_to(block, [""] * len(layout.names))
    if not (keep := ~(is_header | is_empty)).all():
        block.columns = {name: pc.filter(column, keep) for name, column in block.columns.items()}
        block.typed = {name: pc.filter(column, keep) for name, column in block.typed.items()}
        block.lines, block.gaps = block.lines[keep], block.lines[is_empty]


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
