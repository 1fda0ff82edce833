"""The statistics of free text: the lengths and the words of an even sample of it.

TFDV would count whole texts as it does categories. That says nothing, and would put users'
messages into every version.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array
from tensorflow_metadata.proto.v0 import statistics_pb2

from tidegate.components.tables.parsing import words

# The names of custom statistics.
LENGTHS, WORDS, WORD_TOTAL, REPEATED = "lengths", "words", "word_total", "repeated_texts"

_SAMPLED, _START, _WORDS_KEPT, _LONGEST_WORD = 2000, 1000, 4000, 40
# A text that comes this often is a stand-in, such as "no comment", and nobody's message.
_REPEATED_SHARE, _LEAST_REPEATS, _SHOWN = 0.02, 5, 100


class TextSketch:
    """A mergeable sample, of bounded size: the texts with the lowest draws."""

    def __init__(self) -> None:
        self._sample: list[tuple[int, int, str]] = []
        """Each one's draw, its length, and its start."""

    def add(self, texts: pa.Array) -> None:
        """Of strings or their bytes, with no nulls."""
        texts = texts.cast(pa.large_string())
        starts = pc.utf8_slice_codeunits(texts, 0, _START).to_numpy(zero_copy_only=False)
        # With the place, so that equal texts are not all in or all out.
        places = np.arange(len(texts), dtype=np.uint64)
        draws = hash_array(hash_array(starts, categorize=False) + places)
        kept = np.argsort(draws)[:_SAMPLED]
        lengths = pc.utf8_length(texts).to_numpy()
        self._keep(
            list(zip(draws[kept].tolist(), lengths[kept].tolist(), starts[kept], strict=True))
        )

    def merge(self, other: "TextSketch") -> None:
        self._keep(other._sample)

    def _keep(self, more: list[tuple[int, int, str]]) -> None:
        self._sample = sorted(self._sample + more)[:_SAMPLED]

    def complete(self, feature: statistics_pb2.FeatureNameStatistics) -> None:
        """Adds to the counts that a column of any type has."""
        lengths = feature.custom_stats.add(name=LENGTHS).histogram
        for length, count in sorted(Counter(length for _, length, _ in self._sample).items()):
            lengths.buckets.add(low_value=length, high_value=length, sample_count=count)

        starts = [start for *_, start in self._sample]
        # Once for each text, so that one long text cannot make a word common.
        listed = words.split(pa.array(starts, pa.string())).to_pylist()
        counts = Counter(
            word[:_LONGEST_WORD]
            for text in listed
            for word in dict.fromkeys(text)
            if word.isalpha() or not any(map(str.isdigit, word))
        )
        feature.custom_stats.add(name=WORD_TOTAL, num=counts.total())
        _rank(feature, WORDS, counts.most_common(_WORDS_KEPT))

        least = min(len(starts), max(_LEAST_REPEATS, _REPEATED_SHARE * len(starts)))
        common = Counter(starts).most_common()
        _rank(feature, REPEATED, [(text[:_SHOWN], n) for text, n in common if n >= max(least, 2)])


def _rank(
    feature: statistics_pb2.FeatureNameStatistics, name: str, counts: list[tuple[str, int]]
) -> None:
    histogram = feature.custom_stats.add(name=name).rank_histogram
    for rank, (label, count) in enumerate(counts):
        histogram.buckets.add(low_rank=rank, high_rank=rank, label=label, sample_count=count)
