"""Numbers, and the identifiers, codes and dates that are spelt with digits too."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables.column_types import Cells
from tidegate.components.tables.inference.roles import FEW, ColumnSample, Role, mostly
from tidegate.components.tables.parsing import dates, numbers, values
from tidegate.components.tables.parsing.hashes import of_numbers
from tidegate.wording import quote

HAS_LEVELS, IS_TIME = False, False

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "key"}
_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "postal", "plz", "sku"}

hashes = of_numbers


def recognise(sample: ColumnSample) -> Role | None:
    parsed = numbers.parse_either_way(sample.present)
    # Few distinct numbers and some words, such as 1, 2, 3+ or none, are levels of a category.
    may_be_levels = pc.count_distinct(parsed).as_py() <= FEW
    role = mostly("number", sample.present, parsed, may_be_levels)
    spelt = sample.present.filter(parsed.is_valid())
    if role and pc.all(pc.match_substring_regex(spelt.unique(), r"^\d+(\.0)?$")).as_py():
        return _not_a_quantity(sample, spelt) or role
    return role


def read(cells: Cells) -> tuple[pa.Array, pa.Array]:
    text = values.without_markers(cells.text, cells.spelling.data.missing)
    parsed = numbers.parse(text, cells.spelling.decimal_mark(cells.name, text, cells.lines))
    fits = pc.less_equal(pc.abs(parsed), _FLOAT32_MAX).fill_null(False)
    return parsed, pc.and_not(text.is_valid(), fits)


def problem(value: str) -> tuple[str, str]:
    shown = quote(value)
    readings = [size for mark in numbers.MARKS if (size := numbers.read(value, mark)) is not None]
    if value.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return f"{shown} is infinite", "Give a finite number or leave it empty"
    if readings and abs(readings[0]) > _FLOAT32_MAX:
        return f"{shown} is too large for a model, whose limit is 3.4e38", "Rescale the column"
    if readings:
        return f"{shown} has another decimal mark than the rest of the column", "Correct it"
    return f"{shown} is not a number", "Correct it (if it means missing, list it in data.missing)"


def _last_word(name: str) -> str:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return str(words[-1]).lower() if words else ""


def _not_a_quantity(sample: ColumnSample, present: pa.Array) -> Role | None:
    distinct = present.unique()
    sizes = distinct.cast(pa.float64()).to_numpy()
    if 19e6 < sizes.min() <= sizes.max() < 21e6 and not dates.parse(distinct, None).null_count:
        return Role("date")
    padded = distinct.filter(pc.match_substring_regex(distinct, r"^0\d"))
    word = _last_word(sample.name)
    is_code = len(padded) or word in _CODE_WORDS or sizes.min() >= 1e14
    if len(distinct) == len(present) >= FEW and np.ptp(sizes) < 1.2 * sample.rows:
        return Role("identifier", "it numbers the rows", can_be_key=sample.is_complete)
    if word in _IDENTIFIER_WORDS and len(distinct) == len(present):
        return Role("identifier", "an identifier", can_be_key=sample.is_complete)
    if not is_code:
        return None
    if len(distinct) > max(FEW, len(present) / 2):
        return Role("identifier", "a code that rarely repeats", can_be_key=sample.is_complete)
    example = quote((padded if len(padded) else distinct)[0].as_py())
    return Role("code", f"codes such as {example}, not quantities")
