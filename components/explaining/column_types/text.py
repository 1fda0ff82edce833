"""A text has one word at a time taken out."""

import collections
import re
from collections.abc import Callable

import numpy as np

from tidegate.components.explaining.column_types import Sweep, Trial
from tidegate.scoring import Numbers, Values

# Chinese and Japanese are written without spaces, so each of their characters stands alone.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_PUNCTUATION = r"!-&(-/:-@\[-`{-~\u2000-\u2018\u201a-\u206f\u3000-\u303f\uff01-\uff0f"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_PUNCTUATION}{_UNSPACED}]+")
# A word in fewer texts than this may be somebody's name or number, and is never stored.
_FEWEST_TEXTS = 5
_WORDS_TRIED, _TEXTS_TRIED = 40, 20


def sweeps(values: Values, answers: Numbers) -> list[Sweep]:
    """Tries the words whose texts get the most unusual answers."""
    texts_of, centred = _common_words(values), answers - answers.mean(axis=0)

    def evidence(word: str) -> float:
        return float(abs(centred[texts_of[word]].sum(axis=0)).max() / len(texts_of[word]) ** 0.5)

    def without(word: str) -> Trial:
        rows = np.array(texts_of[word][:_TEXTS_TRIED])
        return Trial(word, rows, _keeping(values[rows], lambda other: other != word))

    words = sorted(texts_of, key=evidence, reverse=True)[:_WORDS_TRIED]
    return [Sweep("words", list(map(without, words)), removes=True)]


def typical(values: Values, count: int) -> Values:
    common = _common_words(values)
    return _keeping(np.resize(values, count), common.__contains__)


def _common_words(values: Values) -> dict[str, list[int]]:
    """The rows that have each word. Copies of a text count once towards its being common."""
    rows, texts = collections.defaultdict(list), collections.defaultdict(set)
    for row, value in enumerate(values):
        for word in dict.fromkeys(_WORD.findall(value.decode(errors="replace").lower())):
            rows[word].append(row)
            texts[word].add(value)
    return {word: rows[word] for word in rows if len(texts[word]) >= _FEWEST_TEXTS}


def _keeping(values: Values, keep: Callable[[str], bool]) -> Values:
    def kept(word: re.Match[str]) -> str:
        return word[0] if keep(word[0].lower()) else ""

    return np.array([_WORD.sub(kept, v.decode(errors="replace")).encode() for v in values], object)
