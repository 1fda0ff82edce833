"""What one file leaves to be worked out from its values: decimal marks, date orders and NA."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables.formats import blocks
from tidegate.components.tables.formats.blocks import Block, Integers
from tidegate.components.tables.formats.layout import FileLayout, Span
from tidegate.components.tables.parsing import dates, numbers, values
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.dataset import DateOrder
from tidegate.wording import quote

T = TypeVar("T")


class AmbiguityError(InputError):
    """A value has two readings, and a setting must choose."""

    def __init__(self, message: str, column: str, setting: str) -> None:
        super().__init__(message)
        self.column, self.setting = column, setting


class Spelling:
    """Each question is asked of the file from its top, so all workers get the same answer.

    The first block nearly always holds it. More is read only for a value that needs it.
    """

    def __init__(self, layout: FileLayout, data: Data, number_columns: Collection[str]) -> None:
        self.layout, self.data, self._number_columns = layout, data, number_columns
        self._marks: dict[str, numbers.Mark | None] = {}
        self._orders: dict[str, DateOrder | None] = {}
        self._country_codes: dict[str, bool | None] = {}

    @functools.cached_property
    def top(self) -> Block:
        return next(blocks.read(self.layout, Span()), None) or blocks.empty(self.layout)

    def _search(self, column: str, tell: Callable[[pa.Array], T | None]) -> T | None:
        def everything() -> Iterator[Block]:
            yield self.top
            yield from itertools.islice(blocks.read(self.layout, Span()), 1, None)

        answers = (tell(block.columns[column]) for block in everything())
        return next((answer for answer in answers if answer is not None), None)

    def _top_mark(self, column: str) -> numbers.Mark | None:
        if column not in self._marks:
            self._marks[column] = numbers.evidence(self.top.columns[column])
        return self._marks[column]

    @functools.cached_property
    def _file_mark(self) -> numbers.Mark | None:
        shown = {self._top_mark(column) for column in self._number_columns} - {None}
        return shown.pop() if len(shown) == 1 else None

    def likely_mark(self, column: str, text: pa.Array) -> numbers.Mark | None:
        if column in self.top.typed and column in self._number_columns:
            return "."
        own = self._top_mark(column) or numbers.evidence(text)
        return own or self._file_mark or self.data.decimal

    def decimal_mark(self, column: str, text: pa.Array, lines: Integers) -> numbers.Mark:
        if mark := self.likely_mark(column, text):
            return mark
        # Commas between fields mean decimal points, and semicolons often mean decimal commas.
        if self.layout.separator == ",":
            return "."
        doubtful = numbers.ambiguous(text)
        if self.layout.separator != ";":
            doubtful = pc.and_(doubtful, pc.match_substring(text, ",").fill_null(False))
        if (row := pc.index(doubtful, True).as_py()) < 0:
            return "."
        if mark := self._search(column, numbers.evidence):
            self._marks[column] = mark
            return mark
        value = text[row].as_py()
        readings = (f"{numbers.read(value, mark):g}" for mark in numbers.MARKS)
        raise AmbiguityError(
            f"{self.layout.place(lines[row], column)}: {quote(value)} could be "
            f"{' or '.join(readings)}, and nothing in the file settles it.\n"
            'Set data.decimal to "." or ",", whichever is the decimal mark.',
            column,
            "decimal",
        )

    def shown_date_order(self, column: str) -> DateOrder | None:
        if column not in self._orders:
            self._orders[column] = self._search(column, dates.evidence)
        return self._orders[column]

    def date_order(
        self, column: str, text: pa.Array, lines: Integers, last_resort: DateOrder | None
    ) -> DateOrder | None:
        if not dates.needs_order(text):
            return None
        shown, configured = self.shown_date_order(column), self.data.date_order
        # 24-03-09 passes for day first until the year 32.
        if shown == "dmy" and configured == "ymd" and dates.has_short_years(text):
            return configured
        order = shown or configured or last_resort
        if order in ("dmy", "mdy") or (order and dates.has_short_years(text)):
            return order
        doubtful = pc.not_equal(dates.parse(text, "dmy"), dates.parse(text, "mdy"))
        if (row := pc.index(doubtful, True).as_py()) < 0:
            return None
        value = text[row].as_py()
        raise AmbiguityError(
            f"{self.layout.place(lines[row], column)}: {quote(value)} could be "
            f"{dates.read(value, 'dmy')} or {dates.read(value, 'mdy')}, and no date in the "
            "column settles it.\nSet data.date_order to dmy (day first) or mdy (month first).",
            column,
            "date_order",
        )

    def has_country_codes(self, column: str) -> bool | None:
        if column not in self._country_codes:
            self._country_codes[column] = self._search(column, values.are_country_codes)
        return self._country_codes[column]
