"""Recognises and parses a column of free text, and splits it into words."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from tidegate import names
from tidegate.columns import values
from tidegate.columns.cells import Cells
from tidegate.columns.roles import FEW, ColumnSample, Role, matching
from tidegate.spellings import LONE

_OTHER_THAN_WORDS = r"[^\p{L}\p{M}\p{N}]+"
# Scripts that put no space between words, and that `LONE` does not cover.
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\p{M}*"

_MAX_TEXTS, _START = 2000, 500
# The mean number of words in a name or a query, in a phrase, and in a sentence.
_SHORT, _PHRASE, _SENTENCE = 1.8, 3, 8
# A category can learn nothing of a value that it has seen once.
_SEEN_ONCE = 0.1
_MANY_SENTENCES = 200
# The share of a category's values that have a word of another's, or are a slip away from one.
_SHARING, _RESPELT = 0.5, 0.25
_SHORTEST_SPELLING, _LONGEST_SPELLING = 5, 40
# A URL or a path has parts too, but without separators it is more often an identifier.
_SEPARATOR = r"[\s\p{Z},;|]|[^\x00-\x7f]"
_PERSON = re.compile(
    r"((full|first|last|sur|customer|client|contact|employee|patient|student|user|host) ?)?name"
)


def recognise(sample: ColumnSample) -> Role | None:
    counted = sample.present.value_counts()
    distinct, counts = counted.field("values"), counted.field("counts").to_numpy()
    starts = pc.utf8_slice_codeunits(distinct[:: len(distinct) // _MAX_TEXTS + 1], 0, _START)
    if len(matching(starts, _SEPARATOR)) < len(starts) / 3:
        return None
    words = matching(split_words(starts).flatten(), r"^\PN+$")
    length = _word_count(words) / len(starts)
    seen_once = (counts == 1).sum() / len(sample.present)
    if length < _SHORT or _is_template(starts):
        return None
    if length >= _SENTENCE and len(distinct) >= _MANY_SENTENCES:
        return Role("text")
    if seen_once < _SEEN_ONCE or (len(distinct) <= FEW and seen_once < 1):
        return None
    if length >= _PHRASE:
        return Role("text")
    # Two-word values are useful as text only if their words recur in other pairs.
    recur = len(words.unique()) <= len(words) / 2
    return Role("text") if recur and not _PERSON.fullmatch(names.fold(sample.name)) else None


def shared_parts(name: str, distinct: pa.Array) -> str | None:
    """What a category's values have in common, so that one of them can say something of another."""
    starts = pc.utf8_slice_codeunits(distinct[:_MAX_TEXTS], 0, _START)
    if _is_template(starts) or _PERSON.fullmatch(names.fold(name)):
        return None
    listed = (filter(str.isalpha, words) for words in split_words(starts).to_pylist())
    # Values that differ only in digits or in case count once.
    phrases = {tuple(words) for words in listed}
    recurring = Counter(word for words in phrases for word in set(words))
    sharing = sum(any(recurring[word] > 1 and len(word) > 1 for word in each) for each in phrases)
    if sharing >= max(FEW, _SHARING * len(phrases)):
        return "words"
    slips = [_slips(value) for value in starts.to_pylist()]
    reached = Counter(each for of_value in slips for each in of_value)
    respelt = sum(any(reached[each] > 1 for each in of_value) for of_value in slips)
    return "spellings" if respelt >= _RESPELT * len(slips) else None


def _slips(value: str) -> set[str]:
    """Its letters, less any one. Values that a slip of the finger parts have one in common."""
    letters = "".join(filter(str.isalnum, value.casefold()))[:_LONGEST_SPELLING]
    if len(letters) < _SHORTEST_SPELLING or not letters.isalpha():
        return set()
    return {letters[:place] + letters[place + 1 :] for place in range(len(letters) + 1)}


def is_spelt(name: str, text: pa.Array) -> bool:
    """Whether values that are not phrases may still be informative through their characters."""
    lettered = matching(text, r"\pL{3}|[^\x00-\x7f]")
    is_hash = len(matching(lettered, r"^[0-9a-fA-F-]{16,}$")) > len(lettered) / 2
    is_named_id = re.search(r"\b(id|uuid|guid|key)$", names.fold(name))
    return len(lettered) > len(text) / 2 and not (
        is_hash or is_named_id or _is_template(lettered.unique())
    )


def _word_count(words: pa.Array) -> float:
    """The number of words, allowing for scripts that were split into single characters."""
    ideographs = matching(words, r"^[\p{Han}\p{Hiragana}\p{Katakana}ー]$")
    letters = matching(words, r"^[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
    return len(words) - len(ideographs) / 2 - len(letters) * 2 / 3


def _is_template(distinct: pa.Array) -> bool:
    """Whether only the digits differ, as in "Order no. 1041"."""
    forms = pc.replace_substring_regex(distinct, r"\pN+", "0").unique()
    return len(forms) <= min(3, len(distinct) / 4)


def parse(cells: Cells) -> tuple[pa.Array, pa.Array]:
    return values.composed(values.without_markers(cells.text)), pa.repeat(False, len(cells.text))


def split_words(texts: pa.Array) -> pa.Array:
    """Each text's words, split as the exported graph splits them, but without punctuation.

    In a script without spaces, each character counts as a word.
    """
    plain = pc.replace_substring_regex(pc.utf8_lower(texts), _OTHER_THAN_WORDS, " ")
    spaced = pc.replace_substring_regex(plain, f"({LONE}|{_UNSPACED})", r" \1 ")
    trimmed = pc.ascii_trim_whitespace(spaced)
    return pc.ascii_split_whitespace(trimmed.filter(pc.not_equal(trimmed, "")))
