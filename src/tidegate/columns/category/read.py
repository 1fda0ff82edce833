"""Recognises and parses a column of categories, and infers whether NA is one of them."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.columns.cells import LABEL_CURE, Cells, first_result
from tidegate.columns.roles import FEW, ColumnSample, Role, all_match, matching
from tidegate.spellings import LOOK_MISSING, TRUTHS
from tidegate.wording import quote


def recognise(sample: ColumnSample) -> Role:
    present, is_complete = sample.present, sample.is_complete
    distinct = present.unique()
    if len(distinct) <= max(FEW, len(present) / 2):
        return _with_na(sample) if na_seems_a_value(sample.text) else Role("category")
    spaces = pc.mean(pc.count_substring(distinct, " ")).as_py()
    if spaces >= 2:
        return Role("other", "it may be free text; to have its words read, list it as a text")
    if len(distinct) == len(present):
        return Role("identifier", "every value differs", can_be_key=is_complete and not spaces)
    return Role("other", f"its values rarely repeat ({len(distinct):,} in {len(present):,} rows)")


def na_seems_a_value(text: pa.Array, share: float = 0.5) -> bool:
    """Whether this share of the other values are abbreviations, such as EU and APAC."""
    distinct = text.unique()
    if not pc.any(pc.equal(distinct, "NA")).as_py():
        return False
    others = values.without_markers(distinct).drop_null()
    # R writes a column of truth values as TRUE, FALSE and NA.
    words = matching(others, "^(TRUE|FALSE|YES)$")
    return not len(words) and len(matching(others, "^[A-Z]{2,6}$")) >= max(1, share * len(others))


def _with_na(sample: ColumnSample) -> Role:
    if sample.numbers_have_na:
        return Role("category", "NA is missing, as among the numbers", settings={"not_missing": []})
    return Role(
        "category",
        "NA is one of its values",
        settings={"not_missing": ["NA"]},
        warning=f'Took NA for a value of {quote(sample.name)}. If it means "missing", set its '
        "`not_missing` to [].",
    )


def infer_format(first: Cells, others: Iterator[Cells]) -> dict[str, Any]:
    present = values.without_markers(first.text.unique())
    found = {"is_boolean": not first.column.verbatim and all_match(present, "(?i)^(true|false)$")}
    if first.column.not_missing is not None or (among_codes := _has_country_codes(first)) is None:
        return found
    return {**found, "not_missing": ("NA",) if among_codes else ()}


def parse(cells: Cells) -> tuple[pa.Array, pa.Array]:
    coded = cells.text.dictionary_encode()
    kept = (*_kept(cells, coded.dictionary), *LOOK_MISSING)
    present = values.without_markers(coded.dictionary, keep=kept)
    is_verbatim = cells.is_label or cells.column.verbatim
    cleaned = values.composed(present) if is_verbatim else values.as_categories(present)
    for truth, spelt in TRUTHS.items() if cells.column.is_boolean else ():
        is_so = pc.is_in(pc.ascii_lower(cleaned), value_set=pa.array(spelt))
        cleaned = pc.if_else(is_so, truth, cleaned)
    return cleaned.take(coded.indices), pa.repeat(False, len(coded))


def _kept(cells: Cells, distinct: pa.Array) -> tuple[str, ...]:
    """The missing markers that are real values here. Warns where no setting has decided."""
    kept = cells.column.not_missing
    if cells.is_scored:
        # With no record, the model's graph decides: it knows whether training had NA as a value.
        return ("NA",) if kept is None else kept
    if cells.column.is_fixed or not pc.any(pc.equal(distinct, "NA")).as_py():
        return kept or ()
    if kept is None:
        kept = ("NA",) if _has_country_codes(cells) else ()
    if kept:
        cells.notes.append(f'"{cells.name}" holds two-letter codes, so NA is read as one of them.')
    elif na_seems_a_value(distinct):
        cells.notes.append(
            f'NA in "{cells.name}" is read as missing. If it is a value, set {_key(cells)}: [NA].'
        )
    return kept


def _has_country_codes(cells: Cells) -> bool | None:
    return first_result(cells.file, cells.name, values.are_country_codes)


def _key(cells: Cells) -> str:
    if cells.is_label:
        return "data.label_not_missing"
    return f"features.{cells.column.name}.not_missing"


def problem(value: str, cells: Cells) -> tuple[str, str]:
    """Any text is a category, so only a label can be wrong."""
    if not value:
        return "the label is missing", LABEL_CURE
    cure = f"Fill it in (if it is a class, list it in {_key(cells)})"
    return f"the label is missing ({quote(value)})", cure
