"""Free text, which is stored as it was written. The graph tokenises it."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from tensorflow_metadata.proto.v0.schema_pb2 import Feature

from tidegate.columns.base import ColumnType, Sweep, Trial
from tidegate.columns.category.read import problem
from tidegate.columns.profiles import TextProfile
from tidegate.columns.text import check, read
from tidegate.columns.values import Floats, Values

if TYPE_CHECKING:
    from tidegate.columns.graph import Graph

# Chinese and Japanese are written without spaces, so each of their characters stands alone.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_PUNCTUATION = r"!-&(-/:-@\[-`{-~\u2000-\u2018\u201a-\u206f\u3000-\u303f\uff01-\uff0f"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_PUNCTUATION}{_UNSPACED}]+")
# A word in fewer texts than this may be somebody's name or number, and is never stored.
_FEWEST_TEXTS = 5
_WORDS_TRIED, _TEXTS_TRIED = 40, 20


class Text(ColumnType):
    has_words = True

    recognise = staticmethod(read.recognise)
    parse = staticmethod(read.parse)
    problem = staticmethod(problem)

    sketch = staticmethod(check.TextSketch)
    figures = staticmethod(check.figures)
    differences = staticmethod(check.differences)
    breakage = staticmethod(check.breakage)
    usual_values = staticmethod(check.usual_values)

    def exemption(self, profile: TextProfile) -> None:
        return None

    def expect(self, feature: Feature, profile: TextProfile) -> None:
        feature.natural_language_domain.SetInParent()

    def describes(self, feature: Feature) -> bool:
        return bool(feature.HasField("natural_language_domain"))

    def sweeps(self, values: Values, predictions: Floats) -> list[Sweep]:
        """Removes one word at a time: those whose texts get the most unusual predictions."""
        rows_of, centred = _common_words(values), predictions - predictions.mean(axis=0)

        def evidence(word: str) -> float:
            return float(abs(centred[rows_of[word]].sum(axis=0)).max() / len(rows_of[word]) ** 0.5)

        def without(word: str) -> Trial:
            rows = np.array(rows_of[word][:_TEXTS_TRIED])
            return Trial(word, rows, _keeping(values[rows], lambda other: other != word))

        words = sorted(rows_of, key=evidence, reverse=True)[:_WORDS_TRIED]
        return [Sweep("words", list(map(without, words)), removes=True)]

    def typical(self, values: Values, count: int) -> Values:
        common = _common_words(values)
        return _keeping(np.resize(values, count), common.__contains__)

    @property
    def graph(self) -> Graph:
        from tidegate.columns.text.graph import TextGraph

        return TextGraph()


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
