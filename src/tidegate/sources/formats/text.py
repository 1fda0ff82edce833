"""A file's content as UTF-8 with LF line ends, whatever its compression and encoding."""

import codecs
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom
from xopen import xopen

from tidegate import files
from tidegate.errors import InputError
from tidegate.sources.formats.layout import Span

MAX_LINE = 16 << 20

# Left to choose among all encodings, charset-normalizer 3.5 took French in Windows-1252 for cp775,
# and Polish in UTF-8 for cp949: a table has too little prose to tell. So any other must be set.
_CANDIDATES = ["utf_8", "cp1252", "utf_16_le", "utf_16_be"]
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_DATABASE = re.compile(rb"(?s)(?P<sqlite>SQLite format 3\0)|(?P<duckdb>.{8}DUCK.\0)")
_ESCAPE = "surrogateescape"
_ESCAPED_LINE = re.compile("(?m)^[^\n\udc80-\udcff]*[\udc80-\udcff].*")


class Chunk(NamedTuple):
    lines: bytes
    is_windows_1252: bool


class _Nameless(io.BufferedReader):
    """xopen trusts a name over the content, and a browser leaves ".gz" on what it has unpacked."""

    name = ""


@contextmanager
def content(path: str) -> Iterator[IO[bytes]]:
    """The bytes of a file, unpacked unless it is a workbook."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(_Nameless(files.open_read(path)))  # type: ignore[arg-type]
            if stream.peek(4).startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                if "xl/workbook.xml" in archive.namelist():
                    stream.seek(0)
                    yield stream
                else:
                    yield stack.enter_context(archive.open(_only_member(path, archive)))
            else:
                yield stack.enter_context(xopen(stream, "rb", threads=0))
    except PermissionError:
        raise InputError(f"{path}: you may not read this file. Check its permissions.") from None
    except UnicodeError as error:
        raise InputError(f"{path}: {error}. Correct data.encoding, or remove it.") from None
    except InputError:
        raise
    except Exception as error:  # Each kind of compression has errors of its own.
        raise InputError(f"{path}: the file is damaged ({error}). Copy it again.") from None


def _only_member(path: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    if {"xl/workbook.bin", "content.xml"} & set(archive.namelist()):
        raise InputError(f"{path}: this kind of spreadsheet is not read. Save it as .xlsx or CSV.")
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not member.filename.startswith((".", "__MACOSX"))
    ]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise InputError(f"{path}: this archive is encrypted, or is not one file. Unpack it first.")
    return members[0]


def head(path: str) -> bytes:
    with content(path) as stream:
        return stream.read(4096)


def stamp(path: str) -> str:
    """A cache key that changes with the file's content."""
    if files.is_remote(path):
        return files.checksum(path)
    stat = os.stat(path)
    return f"{stat.st_ino}:{stat.st_size}:{stat.st_ctime_ns}:{zlib.crc32(head(path))}"


def is_compressed(path: str) -> bool:
    with content(path) as stream:
        return not isinstance(stream, _Nameless)


def detect_encoding(path: str, configured: str | None) -> str | None:
    """None stands for UTF-8, with Windows-1252 for the lines that are not UTF-8.

    A byte order mark overrides the setting, which overrides detection.
    """
    top = head(path)
    if found_in := _DATABASE.match(top):
        url = f"{found_in.lastgroup}:///{path}"
        raise InputError(f"{path}: this is a database. Give the URL {url}, and a query.")
    marked, _ = identify_sig_or_bom(top)
    if marked or configured:
        return None if marked == "utf_8" else marked or configured
    # A table in UTF-16 has a zero byte beside each separator.
    found = b"\0" in top and from_bytes(top, threshold=1, cp_isolation=_CANDIDATES).best()
    if found and found.encoding.startswith("utf_16"):
        return found.encoding
    if len(_CONTROL.findall(top)) > max(2, len(top) / 20):
        raise InputError(
            f"{path}: this is a binary file, not a table. Give CSV or other delimited text, "
            "JSON, Parquet, .xlsx or .xls."
        )
    return None


def chunks(path: str, encoding: str | None, span: Span, size: int) -> Iterator[Chunk]:
    """Whole lines, about `size` bytes at a time. Each ends with LF, the last one too."""
    line = span.line
    with content(path) as stream:
        if span.start:
            stream.seek(span.start)
        part = stream if span.stop is None else io.BytesIO(stream.read(span.stop - span.start))
        # A decoder's own error has no line. An escaped byte fails later, where the line is known.
        reader = io.TextIOWrapper(part, encoding or "utf-8", _ESCAPE)
        while text := reader.read(size):
            text += (rest := reader.readline(MAX_LINE))
            if len(rest) == MAX_LINE:
                line += text.count("\n")
                raise InputError(
                    f"{path}, line {line}: the line is over {MAX_LINE >> 20} MB, and a field may "
                    "hold 1 MB at most. Shorten it, or check that this file is a table."
                )
            text += "" if text.endswith("\n") else "\n"
            chunk = _as_utf8(path, line, text, encoding)
            yield chunk._replace(lines=chunk.lines.removeprefix(codecs.BOM_UTF8))
            line += text.count("\n")


def _as_utf8(path: str, line: int, text: str, encoding: str | None) -> Chunk:
    try:
        return Chunk(text.encode(), False)
    except UnicodeEncodeError as error:
        line += text.count("\n", 0, error.start)
    if encoding:
        raise InputError(
            f"{path}, line {line}: this is not {encoding} text. Set data.encoding to the "
            "file's encoding, or save the file as UTF-8."
        )
    # Line by line, since joined files may differ.
    western = _ESCAPED_LINE.sub(lambda found: _bytes(found[0]).decode("cp1252", _ESCAPE), text)
    # Western languages have an accent here and there; other scripts have whole words.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", _bytes(text))]
    if _ESCAPED_LINE.search(western) or sum(run for run in runs if run >= 4) > sum(runs) / 2:
        raise InputError(
            f"{path}, line {line}: this is neither UTF-8 nor Windows-1252. "
            "Set data.encoding (such as cp1251 or shift_jis), or save the file as UTF-8."
        )
    return Chunk(western.encode(), True)


def _bytes(text: str) -> bytes:
    return text.encode(errors=_ESCAPE)
