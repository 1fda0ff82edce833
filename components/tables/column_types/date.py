"""Dates, with or without a time, which are stored as ISO 8601."""

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables.column_types import Cells
from tidegate.components.tables.inference.roles import ColumnSample, Role, mostly
from tidegate.components.tables.parsing import dates, values
from tidegate.components.tables.parsing.hashes import of_dates
from tidegate.wording import quote

HAS_LEVELS, IS_TIME = False, True

hashes = of_dates


def recognise(sample: ColumnSample) -> Role | None:
    return mostly("date", sample.present, dates.parse_either_way(sample.present), False)


def read(cells: Cells) -> tuple[pa.Array, pa.Array]:
    name, spelling = cells.name, cells.spelling
    text = values.without_markers(cells.text, spelling.data.missing)
    order = spelling.date_order(name, text, cells.lines, cells.column.date_order)
    if order and not (spelling.data.date_order or spelling.shown_date_order(name)):
        cells.notes.append(
            f'{spelling.layout.path}: no date in "{name}" shows the order of day and month, '
            f"so it is taken to be {order}, as in the training data."
        )
    parsed = dates.parse(text, order)
    return parsed, pc.and_(text.is_valid(), parsed.is_null())


def problem(value: str) -> tuple[str, str]:
    if dates.read(value, "dmy") or dates.read(value, "mdy"):
        return f"{quote(value)} has day and month in another order than the rest", "Correct it"
    return f"{quote(value)} is not a date", "Write it like 2024-03-09"
