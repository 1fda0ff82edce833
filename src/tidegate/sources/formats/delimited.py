"""CSV and other delimited text. Each row keeps its line number in the file."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tidegate import files
from tidegate.sources.formats import text
from tidegate.sources.formats.header import SPACES
from tidegate.sources.formats.layout import MAX_FIELD, BadRow, Block, FileLayout, Integers, Span
from tidegate.wording import count

_QUOTED = rb'"[^"]*(?:""[^"]*)*"'
# What runs of spaces are rewritten to, for a parser that takes one character.
_UNIT_SEPARATOR = "\x1f"

# Each `read_csv` takes over Ctrl-C, and then searches the whole heap for the reference cycle that
# this made. With TensorFlow loaded that takes longer than the parsing, and a block is read quickly.
pa.enable_signal_handlers(False)
pa.lib.have_signal_refcycle = False


def divide(layout: FileLayout, size: int) -> Iterator[Span]:
    start, line = 0, 1
    end = files.size(layout.path)
    if end > 2 * size and not layout.encoding and not text.is_compressed(layout.path):
        with files.open_read(layout.path) as stream:
            while end - start > 2 * size:
                part = stream.read(size) + stream.readline(MAX_FIELD)
                rows = part.split(b"\n", max(0, layout.first_line - line))[-1]
                # From the first quote on, a line end may lie inside a field.
                if b'"' in rows or not rows.endswith(b"\n"):
                    break
                yield Span(start, start + len(part), line)
                start += len(part)
                line += part.count(b"\n") + part.count(b"\r") - part.count(b"\r\n")
    yield Span(start, None, line)


def read(layout: FileLayout, span: Span, size: int) -> Iterator[Block]:
    pending, line = b"", span.line
    # Each column of a block has a fixed cost, which a wide table must spread over enough rows.
    size *= min(4, 1 + len(layout.names) // 64)
    chunks = text.chunks(layout.path, layout.encoding, span, size)
    for chunk in itertools.chain(chunks, [text.Chunk(b"", False)]):
        *above, pending = (pending + chunk.lines).split(b"\n", max(0, layout.first_line - line))
        line += len(above)
        while pending:
            block, used, is_open = _parse(layout, pending, line)
            if chunk.is_windows_1252:
                block.notes.append(
                    f"{layout.path}: read as Windows-1252. If it is not, set data.encoding."
                )
            pending, line = _without_lines(pending, used), line + used
            waits = is_open and bool(chunk.lines) and len(pending) <= MAX_FIELD
            if pending and not waits:
                broken, _, pending = pending.partition(b"\n")
                block.bad.append(_unclosed(layout, line, broken.decode(), len(pending) * is_open))
                line += 1
            yield block
            if waits:
                break


def _line_starts(lines: bytes) -> Integers:
    """The offset of each line, and then the length of all."""
    return np.append(0, np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")) + 1)


def _without_lines(lines: bytes, used: int) -> bytes:
    return b"" if used == lines.count(b"\n") else lines[_line_starts(lines)[used] :]


def _parse(layout: FileLayout, lines: bytes, first_line: int) -> tuple[Block, int, bool]:
    """Reads up to the first record whose quotes are wrong or still open.

    Also returns how many lines were read, and whether more text might complete the next record.
    """
    lines, separator = _unpadded(lines, layout.separator)
    # The extra blank line comes back as a record of its own unless a quote is still open.
    columns, ragged = _arrow_csv(lines + b"\n", separator, len(layout.names))
    is_row = np.ones(len(columns[0]) + len(ragged), bool)
    is_row[[record.number - 1 for record in ragged]] = False

    heights = np.ones(len(is_row), np.int64)
    total = lines.count(b"\n")
    if len(is_row) != total + 1:
        heights[is_row] += sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
        heights[~is_row] += np.array([record.text.count("\n") for record in ragged], np.int64)
    starts = np.cumsum(heights) - heights
    good = _well_quoted(lines, separator, starts)

    offsets = starts[:good][is_row[:good]]
    columns = [column[: len(offsets)] for column in columns]
    if len(columns) > 1 and (b"\n\n" in lines or lines.startswith(b"\n")):
        # Arrow makes a row of empty cells of a blank line, which is no row at all.
        is_written = np.diff(_line_starts(lines))[offsets] > 1
        offsets, columns = offsets[is_written], [pc.filter(each, is_written) for each in columns]
    block = Block(
        dict(zip(layout.names, columns, strict=True)),
        first_line + offsets,
        [
            _ragged(layout, first_line + int(starts[record.number - 1]), record)
            for record in ragged
            if record.number <= good and record.text.strip(f' \t"`\x1a{separator}')
        ],
    )
    if swallowed := _swallowed_rows(lines, separator, starts[: good + 1], len(columns)):
        first, last = (first_line + offset for offset in swallowed)
        block.notes.append(
            f"{layout.path}: a quote on line {first} is closed on line {last}, so these lines are "
            'one row. If they are separate rows, write each such quote as """", or remove it.'
        )
    return block, int(starts[good]), good == len(starts) - 1 and starts[good] < total


def _unpadded(lines: bytes, separator: str) -> tuple[bytes, str]:
    """Arrow supports neither runs of spaces as a separator, nor a quote that follows padding."""
    if separator == SPACES:
        unit = _UNIT_SEPARATOR.encode()
        if b'"' not in lines:
            return b"\n".join(unit.join(line.split()) for line in lines.split(b"\n")), unit.decode()
        lines = re.sub(rb"(?m)^[ \t]+|[ \t]+$", b"", lines)
        pattern = rb"(?<!\S)(%s)|[ \t]+" % _QUOTED
        return re.sub(pattern, lambda found: found[1] or unit, lines), unit.decode()
    if b' "' in lines:
        pattern = rb"(?m)(^|%s) *(%s)" % (re.escape(separator.encode()), _QUOTED)
        lines = re.sub(pattern, rb"\1\2", lines)
    return lines, separator


def _arrow_csv(
    lines: bytes, separator: str, width: int
) -> tuple[list[pa.Array], list[csv.InvalidRow]]:
    ragged: list[csv.InvalidRow] = []

    def set_aside(record: csv.InvalidRow) -> str:
        ragged.append(record)
        return "skip"

    places = [str(place) for place in range(width)]
    table = csv.read_csv(
        pa.py_buffer(lines),
        # Only a single thread numbers the records.
        csv.ReadOptions(column_names=places, use_threads=False, block_size=len(lines) + 1),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string()), check_utf8=False),
    )
    return [column.combine_chunks() for column in table.columns], ragged


def _well_quoted(lines: bytes, separator: str, starts: Integers) -> int:
    """The index of the first record whose stray quote swallowed others, or else of the last.

    Arrow silently lets the quote that opens a later field close a stray one.
    """
    tall = np.flatnonzero(np.diff(starts) > 1)
    if len(tall):
        between = re.escape(separator.encode())
        cell = rb'(?:%s *|[^"%s\n][^%s\n]*|)' % (_QUOTED, between, between)
        record = re.compile(rb"%s(?:%s%s)*\n" % (cell, between, cell))
        offsets = _line_starts(lines)
        for index in tall:
            if not record.fullmatch(lines, offsets[starts[index]], offsets[starts[index + 1]]):
                return int(index)
    return len(starts) - 1


def _swallowed_rows(
    lines: bytes, separator: str, starts: Integers, width: int
) -> tuple[int, int] | None:
    """The first and last line of a record that is well quoted, but reads as several whole rows."""
    tall = np.flatnonzero(np.diff(starts) > 1)
    each_line, between = lines.split(b"\n") if len(tall) else [], separator.encode()
    for index in tall:
        own = list(filter(None, each_line[starts[index] : starts[index + 1]]))
        # A few lines of prose may have that many commas by chance, but not after a lone quote.
        is_suspect = len(own) > 4 or b'"' in own[0].split(between)
        if is_suspect and width > 1 and all(line.count(between) == width - 1 for line in own):
            return int(starts[index]), int(starts[index + 1]) - 1
    return None


def _ragged(layout: FileLayout, line: int, record: csv.InvalidRow) -> BadRow:
    found, expected = record.actual_columns, record.expected_columns
    fields = count(found, "field")
    if found < expected:
        problem = f'the row has {fields}, not {expected}: it ends before "{layout.names[found]}".'
        cure = "Complete it"
    else:
        problem = f'the row has {fields}, not {expected}: it goes on past "{layout.names[-1]}".'
        cure = "Put quotes around any field that holds the separator"
    return BadRow(
        path=layout.path,
        line=line,
        message=f"{layout.place(line)}: {problem}",
        cure=cure,
        text=record.text.replace(_UNIT_SEPARATOR, " "),
    )


def _unclosed(layout: FileLayout, line: int, row: str, swallowed: int) -> BadRow:
    alone, separator = _unpadded(f"{row}\n".encode(), layout.separator)
    _, ragged = _arrow_csv(alone, separator, len(layout.names))
    place = min(ragged[0].actual_columns if ragged else len(layout.names), len(layout.names))
    limit = " within 1 MB, the limit for a field" if swallowed > MAX_FIELD - len(row) - 1 else ""
    return BadRow(
        path=layout.path,
        line=line,
        message=f"{layout.place(line, layout.names[place - 1])}: a quote is not closed{limit}.",
        cure="Close it",
        text=row,
    )
