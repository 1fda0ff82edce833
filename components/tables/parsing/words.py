"""The words of free text, parted as the exported graph parts them, but without its signs."""

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.spellings import LONE

_OTHER_THAN_WORDS = r"[^\p{L}\p{M}\p{N}]+"
# Scripts that put no space between words, and that `LONE` does not cover.
_RUN_ON = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\p{M}*"


def split(texts: pa.Array) -> pa.Array:
    """A list for each text. In a script without spaces, each character counts as a word."""
    plain = pc.replace_substring_regex(pc.utf8_lower(texts), _OTHER_THAN_WORDS, " ")
    spaced = pc.replace_substring_regex(plain, f"({LONE}|{_RUN_ON})", r" \1 ")
    trimmed = pc.ascii_trim_whitespace(spaced)
    return pc.ascii_split_whitespace(trimmed.filter(pc.not_equal(trimmed, "")))
