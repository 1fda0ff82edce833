"""A file's content as UTF-8 with LF line ends, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from tidegate import files
from tidegate.errors import InputError

MAX_LINE = 16 << 20

# UTF-32's marks begin like UTF-16's, so they come first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_DAMAGED = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

# A decoder's own error has no line. A lone surrogate fails later, where the line is known.
_UNDECODABLE = "tidegate.undecodable"


def _mark_undecodable(error: Any) -> tuple[str, int]:
    return "\udcff", error.end


codecs.register_error(_UNDECODABLE, _mark_undecodable)


@dataclass(frozen=True)
class Span:
    """A part of a file that begins with a record: bytes of text, or row groups of Parquet."""

    start: int = 0
    stop: int | None = None
    line: int = 1


class Chunk(NamedTuple):
    lines: bytes
    is_windows_1252: bool


@contextmanager
def _content(path: str) -> Iterator[IO[bytes]]:
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(files.open_read(path))
            magic = stream.read(10)
            stream.seek(0)
            if magic.startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            elif re.match(rb"BZh\d1AY&SY", magic):
                stream = stack.enter_context(bz2.open(stream))
            elif magic.startswith(b"\xfd7zXZ\x00"):
                stream = stack.enter_context(lzma.open(stream))
            elif magic.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(_only_member(path, archive)))
            yield stream
    except PermissionError:
        raise InputError(f"{path}: you may not read this file. Check its permissions.") from None
    except UnicodeError as error:
        raise InputError(f"{path}: {error}. Correct data.encoding, or remove it.") from None
    except _DAMAGED as error:
        raise InputError(f"{path}: the file is damaged ({error}). Copy it again.") from None


def _only_member(path: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
        raise InputError(f"{path}: this is a spreadsheet. Save the sheet as CSV.")
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not member.filename.startswith((".", "__MACOSX"))
    ]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise InputError(f"{path}: this archive is encrypted, or is not one file. Unpack it first.")
    return members[0]


def is_parquet(path: str) -> bool:
    with _content(path) as stream:
        return re.match(rb"PAR1[\x00-\x1f]", stream.read(5)) is not None


def is_compressed(path: str) -> bool:
    with _content(path) as stream:
        return isinstance(stream, gzip.GzipFile | bz2.BZ2File | lzma.LZMAFile | zipfile.ZipExtFile)


def detect_encoding(path: str, configured: str | None) -> str | None:
    """None stands for UTF-8, with Windows-1252 for the lines that are not UTF-8."""
    with _content(path) as stream:
        head = stream.read(4096)
    if head.startswith(codecs.BOM_UTF8):
        return None
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if configured:
        return configured
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if head[high::2].count(0) > len(head) / 4 and 0 not in head[low::2]:
            return encoding
    if len(_CONTROL.findall(head)) > max(2, len(head) / 20):
        raise InputError(
            f"{path}: this is a binary file, not a table. Give CSV or other delimited text, "
            "or Parquet."
        )
    return None


def chunks(path: str, encoding: str | None, span: Span, size: int) -> Iterator[Chunk]:
    """Whole lines, about `size` bytes at a time. Each ends with LF, the last one too."""
    line = span.line
    with _content(path) as stream:
        if span.start:
            stream.seek(span.start)
        part = stream if span.stop is None else io.BytesIO(stream.read(span.stop - span.start))
        # Latin-1 keeps every byte, so this only translates line ends.
        reader = io.TextIOWrapper(part, encoding or "latin-1", _UNDECODABLE)
        while text := reader.read(size):
            text += (rest := reader.readline(MAX_LINE))
            if len(rest) == MAX_LINE:
                line += text.count("\n")
                raise InputError(
                    f"{path}, line {line}: the line is over {MAX_LINE >> 20} MB, and a field may "
                    "hold 1 MB at most. Shorten it, or check that this file is a table."
                )
            text += "" if text.endswith("\n") else "\n"
            chunk = _as_utf8(path, line, text, encoding) if encoding else _guess(path, line, text)
            yield chunk._replace(lines=chunk.lines.removeprefix(codecs.BOM_UTF8))
            line += text.count("\n")


def _as_utf8(path: str, line: int, text: str, encoding: str) -> Chunk:
    try:
        return Chunk(text.encode(), False)
    except UnicodeEncodeError as error:
        line += text.count("\n", 0, error.start)
        raise InputError(
            f"{path}, line {line}: this is not {encoding} text. Set data.encoding to the "
            "file's encoding, or save the file as UTF-8."
        ) from None


def _guess(path: str, first_line: int, latin1: str) -> Chunk:
    content = latin1.encode("latin-1")
    if _is_utf8(content):
        return Chunk(content, False)
    # Western languages have an accent here and there; other scripts have whole words.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", content)]
    is_western = sum(run for run in runs if run >= 4) <= sum(runs) / 2
    lines = content.split(b"\n")
    for index, line in enumerate(lines):
        if not _is_utf8(line):
            text = line.decode("cp1252", _UNDECODABLE)
            if "\udcff" in text or not is_western:
                raise InputError(
                    f"{path}, line {first_line + index}: this is neither UTF-8 nor Windows-1252. "
                    "Set data.encoding (such as cp1251 or shift_jis), or save the file as UTF-8."
                )
            lines[index] = text.encode()
    return Chunk(b"\n".join(lines), True)


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
