"""What one file leaves to be worked out from its values: decimal marks, date orders and NA."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.date import dates
from tidegate.columns.number import numbers
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.dataset import DateOrder
from tidegate.sources import table_files
from tidegate.sources.formats.layout import Block, FileLayout, Integers, Span
from tidegate.spellings import MARKS, Mark, read_number
from tidegate.wording import quote

T = TypeVar("T")

_POINT: Mark = "."
_SET_DECIMAL = 'Set data.decimal to "." or ",", whichever is the decimal mark.'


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
        self._top_marks: dict[str, Mark | None] = {}
        self._marks: dict[str, Mark | None] = {}
        self._assumed_marks: set[str] = set()
        self._orders: dict[str, DateOrder | None] = {}
        self._country_codes: dict[str, bool | None] = {}

    @functools.cached_property
    def top(self) -> Block:
        return next(table_files.read(self.layout, Span()), None) or table_files.empty(self.layout)

    def _search(self, column: str, tell: Callable[[pa.Array], T | None]) -> T | None:
        def everything() -> Iterator[Block]:
            yield self.top
            yield from itertools.islice(table_files.read(self.layout, Span()), 1, None)

        answers = (tell(block.columns[column]) for block in everything())
        return next((answer for answer in answers if answer is not None), None)

    def _top_mark(self, column: str) -> Mark | None:
        if column not in self._top_marks:
            self._top_marks[column] = numbers.evidence(self.top.columns[column])
        return self._top_marks[column]

    @functools.cached_property
    def _file_mark(self) -> Mark | None:
        shown = {self._top_mark(column) for column in self._number_columns} - {None}
        return shown.pop() if len(shown) == 1 else None

    def shown_mark(self, column: str) -> Mark | None:
        """By the top of this column, or else of the file's other numbers."""
        return self._top_mark(column) or self._file_mark

    def likely_mark(self, column: str, text: pa.Array) -> Mark | None:
        """For hashing a column that no feature reads, where a wrong guess does no harm."""
        own = self._top_mark(column) or numbers.evidence(text)
        return own or self._file_mark or self.data.decimal

    def are_taken_for_points(self, text: pa.Array) -> pa.Array:
        """Which values have a decimal point, if nothing but the separator is there to tell.

        Commas between fields mean decimal points, and semicolons often mean decimal commas.
        """
        if self.layout.separator in ",;":
            return pa.repeat(self.layout.separator == ",", len(text))
        return pc.invert(pc.match_substring(text, ","))

    def decimal_mark(
        self, column: str, text: pa.Array, lines: Integers, last_resort: Mark | None = None
    ) -> Mark:
        """One for the whole column, which the first block that needs it decides."""

        def decide(block: pa.Array) -> Mark | None:
            if shown := numbers.evidence(block):
                return shown
            if not len(doubtful := block.filter(numbers.ambiguous(block))):
                return None
            usual = _POINT if pc.all(self.are_taken_for_points(doubtful)).as_py() else None
            if assumed := self._file_mark or last_resort or usual:
                self._assumed_marks.add(column)
            return assumed

        if not numbers.has_marks(text):
            return "."
        if column not in self._marks:
            self._marks[column] = self._search(column, decide)
        if (mark := self._marks[column]) is None:
            self.refuse_ambiguous_numbers(column, text, lines, "nothing in the file settles it")
        elif column in self._assumed_marks and numbers.evidence(text) not in (None, mark):
            unread = pc.and_(text.is_valid(), numbers.parse(text, mark).is_null())
            row = max(0, pc.index(unread, True).as_py())
            raise AmbiguityError(
                f"{self.layout.place(lines[row], column)}: {quote(text[row].as_py())} has another "
                f'decimal mark than "{mark}", which the rows above were read with.\n{_SET_DECIMAL}',
                column,
                "decimal",
            )
        return mark or "."

    def refuse_ambiguous_numbers(
        self, column: str, text: pa.Array, lines: Integers, why: str
    ) -> None:
        if (row := pc.index(numbers.ambiguous(text), True).as_py()) >= 0:
            value = text[row].as_py()
            readings = (read_number(value, mark) for mark in MARKS)
            if len(sizes := [f"{size:g}" for size in readings if size is not None]) == 2:
                raise AmbiguityError(
                    f"{self.layout.place(lines[row], column)}: {quote(value)} could be "
                    f"{' or '.join(sizes)}, and {why}.\n{_SET_DECIMAL}",
                    column,
                    "decimal",
                )

    def shown_date_order(self, column: str) -> DateOrder | None:
        if column not in self._orders:
            self._orders[column] = self._search(column, dates.evidence)
        return self._orders[column]

    def date_order(
        self,
        column: str,
        text: pa.Array,
        lines: Integers,
        last_resort: DateOrder | None,
        setting: DateOrder | None = None,
    ) -> DateOrder | None:
        if not dates.needs_order(text):
            return None

        def applies(order: DateOrder | None) -> bool:
            # A year that comes first says nothing of 3/9/2024.
            return order is not None and (order != "ymd" or dates.has_short_years(text))

        if applies(setting := setting or self.data.date_order):
            return setting
        if applies(order := self.shown_date_order(column) or last_resort):
            return order
        self.refuse_ambiguous_dates(column, text, lines, "no date in the column settles it")
        return None

    def refuse_ambiguous_dates(
        self, column: str, text: pa.Array, lines: Integers, why: str
    ) -> None:
        doubtful = pc.not_equal(dates.parse(text, "dmy"), dates.parse(text, "mdy"))
        if (row := pc.index(doubtful, True).as_py()) >= 0:
            value = text[row].as_py()
            raise AmbiguityError(
                f"{self.layout.place(lines[row], column)}: {quote(value)} could be "
                f"{dates.read(value, 'dmy')} or {dates.read(value, 'mdy')}, and {why}.\n"
                "Set data.date_order to dmy (day first) or mdy (month first).",
                column,
                "date_order",
            )

    def has_country_codes(self, column: str) -> bool | None:
        if column not in self._country_codes:
            self._country_codes[column] = self._search(column, values.are_country_codes)
        return self._country_codes[column]
