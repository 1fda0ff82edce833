"""Parses formatted numbers, such as 1.234,5 or $1,234.50 or 12% or (5)."""

import re
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.columns import values
from tidegate.spellings import MARKS, Mark, read_number
from tidegate.wording import quote

_PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MAY_BE_NUMBER = "^.{0,6}[0-9\uff10-\uff19]"
_AMBIGUOUS = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,eE]*(EUR)?$"


def parse(text: pa.Array, mark: Mark) -> pa.Array:
    """Float64, null where the trimmed text is null or is not a number."""
    # With the marks swapped, a plain number with a decimal comma is one that Arrow can cast.
    pointed = text
    if mark == ",":
        pointed = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    try:
        # A failing cast goes on to the end, and pays for a message at each value.
        pointed[:32].cast(pa.float64())
        return pointed.cast(pa.float64())
    except pa.ArrowInvalid:
        coded = text.dictionary_encode()
    if len(coded.dictionary) < len(text) / 2:
        return parse(coded.dictionary, mark).take(coded.indices)
    is_plain = pc.match_substring_regex(pointed, _PLAIN)
    plain = values.only(pointed, is_plain).cast(pa.float64())
    is_formatted = pc.and_not(pc.match_substring_regex(text, _MAY_BE_NUMBER), is_plain)
    formatted = values.each(
        values.only(text, is_formatted), lambda t: read_number(t, mark), pa.float64()
    )
    return pc.coalesce(plain, formatted)


def parse_either_way(text: pa.Array) -> pa.Array:
    """With either decimal mark, since a sample may mix files."""
    pointed = parse(text, ".")
    if pointed.null_count == text.null_count:
        return pointed
    return pc.coalesce(pointed, parse(text, ","))


def has_marks(text: pa.Array) -> bool:
    """Searches the data buffer, which is much faster than testing each value."""
    characters = bytes(text.buffers()[2] or b"")
    return b"." in characters or b"," in characters


def detect_mark(text: pa.Array) -> Mark | None:
    """The decimal mark that these values prove, if any of them parses with only one mark."""
    if not has_marks(text):
        return None
    marked = pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ","))
    candidates = text.filter(marked)
    for part in (candidates[:20], candidates):
        unambiguous = part.filter(pc.invert(pc.match_substring_regex(part, _AMBIGUOUS)))
        votes: Counter[Mark] = Counter()
        for value in unambiguous[:200].to_pylist():
            fitting = [mark for mark in MARKS if read_number(value, mark) is not None]
            votes.update(fitting if len(fitting) == 1 else ())
        if votes:
            return votes.most_common(1)[0][0]
    return None


def ambiguous(text: pa.Array) -> pa.Array:
    """Which values, like 1,234, are one number with a decimal comma and another without."""
    return pc.match_substring_regex(text, _AMBIGUOUS).fill_null(False)


def without_suffixes(text: pa.Array, factors: Mapping[str, float]) -> tuple[pa.Array, pa.Array]:
    """Splits 1.5K into the text 1.5 and the factor 1000."""
    suffixes = "|".join(re.escape(suffix).replace("\\ ", " ") for suffix in factors)
    parts = pc.extract_regex(text, f"(?s)^(?P<number>.*?) ?(?P<suffix>{suffixes}|)$")
    number, suffix = parts.flatten()
    return number, values.each(suffix, lambda each: factors.get(each, 1.0), pa.float64())


def from_text(text: pa.Array) -> pa.Array:
    """Parses text that does not come from a file to float64, with nulls for missing values.

    Raises ValueError, with a clause that names the first value that is not a number.
    """
    text = values.without_markers(pc.utf8_trim_whitespace(text.cast(pa.string())))
    parsed = parse(text, detect_mark(text) or ".")
    wrong = text.filter(pc.invert(pc.is_finite(parsed).fill_null(False))).drop_null()
    if len(wrong):
        raise ValueError(f"{quote(wrong[0].as_py())} is not a number")
    return parsed
