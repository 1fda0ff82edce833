"""What a column of digits is: a quantity, or an identifier, a code or a date."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import typed
from tidegate.columns.date import dates
from tidegate.columns.number import numbers
from tidegate.columns.roles import (
    FEW,
    VERSION_WORDS,
    ColumnSample,
    Role,
    all_match,
    matching,
    mostly,
)
from tidegate.wording import quote, some

_IDENTIFIER_WORDS = {"id", "uuid", "guid", "key"}
_CODE_WORDS = {
    "id",
    "code",
    "zip",
    "zipcode",
    "postcode",
    "postal",
    "plz",
    "sku",
    "ean",
    "upc",
    "gtin",
    "isbn",
    "barcode",
}
_MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9, "T": 1e12}
_SUFFIX = r"^[^A-Za-z]*\d ?(?P<suffix>[A-Za-z°µ][A-Za-z°µ²³/]{0,9})$"
_NINES = r"^-?9{2,}(\.9*0?)?$"


def role_of(sample: ColumnSample) -> Role | None:
    distinct = sample.present.unique()
    is_span = all_match(distinct, numbers.TIME_SPAN) and len(matching(distinct, "day")) > 0
    if is_span or (sample.source_type is not None and typed.is_time_span(sample.source_type)):
        return Role("number", "a span of time, in seconds")
    parsed = numbers.parse_either_way(sample.present)
    # Few distinct numbers and some words, such as 1, 2, 3+ or none, are levels of a category.
    may_be_levels = pc.count_distinct(parsed).as_py() <= FEW
    role = mostly("number", sample.present, parsed, may_be_levels)
    if parsed.null_count and (suffixed := _with_suffixes(sample)):
        return suffixed
    if role is None:
        return None
    spelt = sample.present.filter(parsed.is_valid())
    if all_match(spelt.unique(), r"^\d+(\.0)?$"):
        other = _not_a_quantity(sample, spelt)
    else:
        other = _dotted_code(sample, spelt)
    return other or _quantity(sample, role, spelt, parsed.drop_null().to_numpy())


def _not_a_quantity(sample: ColumnSample, present: pa.Array) -> Role | None:
    distinct = present.unique()
    sizes = distinct.cast(pa.float64()).to_numpy()
    if 19e6 < sizes.min() <= sizes.max() < 21e6 and not dates.parse(distinct, None).null_count:
        return Role("date")
    padded = matching(distinct, r"^0\d")
    word = sample.last_word
    is_code = len(padded) > 0 or word in _CODE_WORDS or sizes.min() >= 1e14
    if sample.source_type is not None and sample.is_text:
        # A source with types means these as text, unless it has made text of a quantity too.
        widths = pc.utf8_length(distinct).unique().to_pylist()
        is_code |= len(distinct) <= FEW or (len(widths) == 1 and widths[0] >= 5)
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


def _dotted_code(sample: ColumnSample, spelt: pa.Array) -> Role | None:
    """As numbers, 045.1 and 045.10 would be one."""
    distinct = spelt.unique()
    if not sample.is_text or not all_match(distinct, r"^\d+(\.\d+)?$"):
        return None
    padded = matching(distinct, r"^0\d")
    # An instrument that pads its measurements gives them all the same decimals.
    decimals = pc.utf8_length(pc.replace_substring_regex(distinct, r"^\d+", ""))
    looks_coded = len(padded) and len(decimals.unique()) > 1
    if not looks_coded and sample.last_word not in _CODE_WORDS | VERSION_WORDS:
        return None
    if len(distinct) > max(FEW, len(spelt) / 2):
        return Role("identifier", "a code that rarely repeats", can_be_key=sample.is_complete)
    example = quote((padded if len(padded) else distinct)[0].as_py())
    return Role("code", f"codes such as {example}, not quantities", settings={"verbatim": True})


def _with_suffixes(sample: ColumnSample) -> Role | None:
    """Amounts such as $12.3M, or 72 kg. Seats such as 12B and sizes such as 4K are categories."""
    distinct = sample.present.unique()
    suffixed = matching(distinct, _SUFFIX)
    if not len(suffixed) or len(distinct) <= FEW:
        return None
    suffixes = sorted(pc.extract_regex(suffixed, _SUFFIX).field("suffix").unique().to_pylist())
    if _MAGNITUDES.keys() >= set(suffixes) and len(matching(suffixed, r"[.,$€£¥₹]")):
        factors = _MAGNITUDES
    elif len(suffixes) == 1 and len(suffixed) >= 0.9 * len(distinct):
        factors = {suffixes[0]: 1.0}
    elif len(suffixed) >= 0.9 * len(distinct) and len(matching(suffixed, r"\d[.,]\d|\d ")) > FEW:
        cure = "list it as a number, with `suffixes` to say what each multiplies it by"
        return Role("other", f"numbers in several units ({some(suffixes)}): {cure}")
    else:
        return None
    bare, _ = numbers.without_suffixes(sample.present, factors)
    role = mostly("number", bare, numbers.parse_either_way(bare), may_be_levels=False)
    if role is None or len(matching(suffixed, r"^0\d")):
        return None
    settings: dict[str, Any] = {"suffixes": {suffix: int(size) for suffix, size in factors.items()}}
    settings |= {"missing": list(role.placeholders)} if role.placeholders else {}
    settings |= {"decimal": ","} if numbers.evidence(bare) == "," else {}
    return Role("number", f"amounts such as {quote(suffixed[0].as_py())}", settings=settings)


def _quantity(sample: ColumnSample, role: Role, spelt: pa.Array, sizes: Any) -> Role:
    settings: dict[str, Any] = {}
    if sample.is_text and not sample.dialect.decimal:
        settings |= _decimal(spelt)
    warning = ""
    for spelling in matching(spelt.unique(), _NINES).to_pylist():
        if not _stands_apart(size := float(spelling), sizes):
            continue
        # A high one is as often a cap, such as "99999 or more", which is worth knowing.
        if size < 0:
            settings["missing"] = [spelling.removesuffix(".0")]
            warning = f"Took {size:g} in {quote(sample.name)} to mean missing."
        elif not warning:
            warning = (
                f"{quote(sample.name)} has {size:g}, far above its other values. If that means "
                '"unknown", list it in the feature\'s `missing`.'
            )
    return dataclasses.replace(role, settings=settings, warning=warning)


def _decimal(spelt: pa.Array) -> dict[str, Any]:
    """Where the mark had to be worked out, since next week's file may not show it."""
    mark = numbers.evidence(spelt)
    doubtful = spelt.filter(numbers.ambiguous(spelt))
    is_needed = len(doubtful) if mark == "," else len(matching(doubtful, ","))
    return (
        {"decimal": mark}
        if mark and is_needed and not numbers.parse(spelt, mark).null_count
        else {}
    )


def _stands_apart(size: float, sizes: Any) -> bool:
    """Whether it comes again and again, and lies outside all the others by a wide gap."""
    others = sizes[sizes != size]
    if len(sizes) - len(others) < 2 or not len(others):
        return False
    gap = max(others.min() - size, size - others.max())
    return bool(gap > np.ptp(others) or (size < 0 <= others.min()))
