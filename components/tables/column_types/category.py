"""Categories: any text that repeats. A label is read as one too."""

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables.column_types import Cells
from tidegate.components.tables.inference.roles import FEW, ColumnSample, Role
from tidegate.components.tables.parsing import values
from tidegate.wording import quote

HAS_LEVELS, IS_TIME = True, False


def recognise(sample: ColumnSample) -> Role:
    present, is_complete = sample.present, sample.is_complete
    distinct = present.unique()
    if len(distinct) <= max(FEW, len(present) / 2):
        return Role("category")
    spaces = pc.mean(pc.count_substring(distinct, " ")).as_py()
    if spaces >= 2:
        return Role("text", "free text, which these models cannot read")
    if len(distinct) == len(present):
        return Role("identifier", "every value differs", can_be_key=is_complete and not spaces)
    return Role("other", f"its values rarely repeat ({len(distinct):,} in {len(present):,} rows)")


def read(cells: Cells) -> tuple[pa.Array, pa.Array]:
    coded = cells.text.dictionary_encode()
    present = values.without_markers(coded.dictionary)
    is_na = pc.equal(coded.dictionary, "NA")
    if pc.any(is_na).as_py():
        among_codes = cells.spelling.has_country_codes(cells.name)
        # A file to score may be one row. The model knows whether NA was a value in training.
        if among_codes or (among_codes is None and cells.is_scored):
            present = pc.if_else(is_na, coded.dictionary, present)
            cells.notes.append(
                f'"{cells.name}" holds two-letter codes, so NA is read as one of them.'
            )
    cleaned = values.composed(present) if cells.is_label else values.as_categories(present)
    return cleaned.take(coded.indices), pa.repeat(False, len(coded))


def problem(value: str) -> tuple[str, str]:
    """Any text is a category, so only a label can be wrong."""
    return f"the label is missing{f' ({quote(value)})' if value else ''}", "Fill it in"


def hashes(typed: pa.Array) -> None:
    """A row keeps its fingerprint whether or not a feature reads this column."""
