"""Recognises and parses a column of free text, and parts it into words."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from tidegate import names
from tidegate.columns import values
from tidegate.columns.cells import Cells
from tidegate.columns.roles import FEW, ColumnSample, Role, matching
from tidegate.spellings import LONE

_OTHER_THAN_WORDS = r"[^\p{L}\p{M}\p{N}]+"
# Scripts that put no space between words, and that `LONE` does not cover.
_RUN_ON = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\p{M}*"

_MOST_JUDGED, _START = 2000, 500
# The mean number of words in a name or a query, in a phrase, and in a sentence.
_SHORT, _PHRASE, _SENTENCE = 1.8, 3, 8
# A category can learn nothing of a value that it has seen once.
_SEEN_ONCE = 0.1
_MANY_SENTENCES = 200
# An address or a path has parts too, but in one piece it is more often an identifier.
_IN_PARTS = r"[\s\p{Z},;|]|[^\x00-\x7f]"
_PERSON = re.compile(
    r"((full|first|last|sur|customer|client|contact|employee|patient|student|user|host) ?)?name"
)


def recognise(sample: ColumnSample) -> Role | None:
    counted = sample.present.value_counts()
    distinct, counts = counted.field("values"), counted.field("counts").to_numpy()
    judged = pc.utf8_slice_codeunits(distinct[:: len(distinct) // _MOST_JUDGED + 1], 0, _START)
    if len(matching(judged, _IN_PARTS)) < len(judged) / 3:
        return None
    spoken = matching(split_words(judged).flatten(), r"^\PN+$")
    length = _worth(spoken) / len(judged)
    seen_once = (counts == 1).sum() / len(sample.present)
    if length < _SHORT or _is_a_form(judged):
        return None
    if length >= _SENTENCE and len(distinct) >= _MANY_SENTENCES:
        return Role("text")
    if seen_once < _SEEN_ONCE or (len(distinct) <= FEW and seen_once < 1):
        return None
    if length >= _PHRASE:
        return Role("text")
    # Two words say something only if they come again, in other pairs.
    recur = len(spoken.unique()) <= len(spoken) / 2
    return Role("text") if recur and not _PERSON.fullmatch(names.fold(sample.name)) else None


def is_spelt(name: str, text: pa.Array) -> bool:
    """Whether values that are no phrases may still be told apart by their letters."""
    lettered = matching(text, r"\pL{3}|[^\x00-\x7f]")
    is_hash = len(matching(lettered, r"^[0-9a-fA-F-]{16,}$")) > len(lettered) / 2
    is_named_id = re.search(r"\b(id|uuid|guid|key)$", names.fold(name))
    return len(lettered) > len(text) / 2 and not (
        is_hash or is_named_id or _is_a_form(lettered.unique())
    )


def _worth(spoken: pa.Array) -> float:
    """How many words these are, where a script without spaces was parted into characters."""
    ideographs = matching(spoken, r"^[\p{Han}\p{Hiragana}\p{Katakana}ー]$")
    letters = matching(spoken, r"^[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
    return len(spoken) - len(ideographs) / 2 - len(letters) * 2 / 3


def _is_a_form(distinct: pa.Array) -> bool:
    """Such as "Order no. 1041", where only the digits differ."""
    forms = pc.replace_substring_regex(distinct, r"\pN+", "0").unique()
    return len(forms) <= min(3, len(distinct) / 4)


def parse(cells: Cells) -> tuple[pa.Array, pa.Array]:
    return values.composed(values.without_markers(cells.text)), pa.repeat(False, len(cells.text))


def split_words(texts: pa.Array) -> pa.Array:
    """A list for each text, parted as the exported graph parts it, but without its signs.

    In a script without spaces, each character counts as a word.
    """
    plain = pc.replace_substring_regex(pc.utf8_lower(texts), _OTHER_THAN_WORDS, " ")
    spaced = pc.replace_substring_regex(plain, f"({LONE}|{_RUN_ON})", r" \1 ")
    trimmed = pc.ascii_trim_whitespace(spaced)
    return pc.ascii_split_whitespace(trimmed.filter(pc.not_equal(trimmed, "")))
