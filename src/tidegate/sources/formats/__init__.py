"""The formats of a table. Each is an entry here and a file that turns bytes into Arrow columns.

layout.py and blocks.py are the way in, and do what all formats share.
"""

import dataclasses
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Final, Protocol, cast

# Without this, pyarrow 10 runs code that a file holds (CVE-2023-47248). Whatever reads a table
# imports this package first.
import pyarrow_hotfix  # noqa: F401

from tidegate.config import Data
from tidegate.seams import Entry

if TYPE_CHECKING:
    from tidegate.sources.formats.blocks import Block
    from tidegate.sources.formats.layout import FileLayout, Span


class FormatCode(Protocol):
    def describe(self, path: str, data: Data, expected: Collection[str]) -> "FileLayout": ...

    def read(self, layout: "FileLayout", span: "Span", size: int) -> Iterator["Block"]:
        """Blocks of about `size` bytes. A column keeps whatever Arrow type the source gives it."""

    def divide(self, layout: "FileLayout", size: int) -> Iterator["Span"]:
        """Spans of about `size` bytes. Only a divisible format has this."""


@dataclasses.dataclass(frozen=True)
class TableFormat(Entry):
    signature: bytes
    """A pattern for how the content begins."""
    unit: str = "row"
    """What a message counts to say where a value is."""
    is_divisible: bool = False
    """Whether workers can share the reading of one file."""
    is_typed: bool = True
    """Whether the source tells numbers from text, so that a column of text is meant as text."""

    @property
    def code(self) -> FormatCode:
        return cast(FormatCode, self.load("tidegate.sources.formats.{}"))


# A file has the first format whose signature it fits.
FORMATS: Final = {
    "parquet": TableFormat("parquet", rb"PAR1[\x00-\x1f]", is_divisible=True),
    "json_lines": TableFormat(
        "json_lines", rb'(\xef\xbb\xbf)?\s*\{\s*"(\\.|[^"\\])*"\s*:', unit="line"
    ),
    "workbook": TableFormat("workbook", rb"PK\x03\x04"),
    "query_rows": TableFormat("query_rows", b"\0tidegate rows "),
    "delimited": TableFormat("delimited", rb"", unit="line", is_divisible=True, is_typed=False),
}
