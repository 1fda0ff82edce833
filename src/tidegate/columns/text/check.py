"""Free text in the data check: compared by its length, and by its share of unknown words.

Its statistics come from a uniform sample. TFDV would count whole texts as categories, which is
uninformative, and would put users' messages into every version.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array
from tensorflow_metadata.proto.v0.statistics_pb2 import FeatureNameStatistics

from tidegate.columns import two_sample
from tidegate.columns.base import Faults
from tidegate.columns.profiles import LENGTHS, REPEATED, WORD_TOTAL, WORDS, Outline, TextProfile
from tidegate.columns.text.read import split_words
from tidegate.columns.two_sample import Difference, beyond_usual
from tidegate.columns.values import Values
from tidegate.wording import percent, some

# A word is known if this many texts have it, and it is among the commonest.
_LEAST_TEXTS, _MOST_KNOWN = 3, 1000
# Below this share of common words, as in names, their loss cannot be detected.
_LEAST_KNOWN_SHARE = 0.15
_OTHER_LENGTH = math.log(3)
_LEAST_VALUES = 10

_SAMPLED, _START, _WORDS_KEPT, _LONGEST_WORD = 2000, 1000, 4000, 40
# A text this frequent is a placeholder, such as "no comment", and not a private message.
_REPEATED_SHARE, _LEAST_REPEATS, _SHOWN = 0.02, 5, 100


class TextSketch:
    """A mergeable bottom-k sample: the texts with the lowest hashes."""

    def __init__(self) -> None:
        self._sample: list[tuple[int, int, str]] = []
        """Each text's hash, length and first characters."""

    def add(self, texts: pa.Array) -> None:
        """`texts` are strings or bytes, with no nulls."""
        texts = texts.cast(pa.large_string())
        starts = pc.utf8_slice_codeunits(texts, 0, _START).to_numpy(zero_copy_only=False)
        # The position is hashed too, so that equal texts are sampled independently.
        positions = np.arange(len(texts), dtype=np.uint64)
        hashes = hash_array(hash_array(starts, categorize=False) + positions)
        kept = np.argsort(hashes)[:_SAMPLED]
        lengths = pc.utf8_length(texts).to_numpy()
        self._keep(
            list(zip(hashes[kept].tolist(), lengths[kept].tolist(), starts[kept], strict=True))
        )

    def merge(self, other: "TextSketch") -> None:
        self._keep(other._sample)

    def _keep(self, more: list[tuple[int, int, str]]) -> None:
        self._sample = sorted(self._sample + more)[:_SAMPLED]

    def complete(self, feature: FeatureNameStatistics) -> None:
        lengths = feature.custom_stats.add(name=LENGTHS).histogram
        for length, count in sorted(Counter(length for _, length, _ in self._sample).items()):
            lengths.buckets.add(low_value=length, high_value=length, sample_count=count)

        starts = [start for *_, start in self._sample]
        # Once for each text, so that one long text cannot make a word common.
        listed = split_words(pa.array(starts, pa.string())).to_pylist()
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


def _rank(feature: FeatureNameStatistics, name: str, counts: list[tuple[str, int]]) -> None:
    histogram = feature.custom_stats.add(name=name).rank_histogram
    for rank, (label, count) in enumerate(counts):
        histogram.buckets.add(low_rank=rank, high_rank=rank, label=label, sample_count=count)


def differences(old: TextProfile, new: TextProfile) -> Iterator[Difference]:
    before, after = (
        _lengths(*map(side.lengths.value_at, (0.05, 0.5, 0.95))) for side in (old, new)
    )
    outcome = two_sample.kolmogorov_smirnov(old.lengths, new.lengths)
    yield Difference("length", before, after, outcome)

    known, was = _known(old.words, old.word_total)
    now = _share(known, new.words, new.word_total)
    # The words of one text are not independent, so each text counts as one draw.
    sizes = old.lengths.size, new.lengths.size
    outcome = two_sample.fisher(round(was * sizes[0]), sizes[0], round(now * sizes[1]), sizes[1])
    before, after = (f"{percent(1 - share)} unknown words" for share in (was, now))
    yield Difference("words", before, after, outcome)


def breakage(now: Outline, earlier: Sequence[Outline]) -> Faults:
    measured = [past for past in earlier if past.quantiles and past.present >= _LEAST_VALUES]
    if now.present < _LEAST_VALUES or not (measured and now.span):
        return
    last = max(measured[-3:], key=lambda past: past.present)
    # The longest length is that of a fifth of the texts, and a tenth used to be longer.
    if now.quantiles[-4] == now.span[1] < min(past.quantiles[-2] for past in measured):
        yield "looks cut short", f"many texts end at {now.span[1]:,.0f} characters"
    size, *sizes = (np.log(side.quantiles).mean() for side in (now, *measured))
    if abs(beyond_usual(size, sizes, slack=0.5)) >= _OTHER_LENGTH:
        was, has = (_lengths(*(side.quantiles[i] for i in (0, 10, -1))) for side in (last, now))
        yield "has texts of another length", f"{has}, where it had {was}"

    each = [_known(past.words, past.word_total) for past in measured]
    known, usual = set[str]().union(*(words for words, _ in each)), min(share for _, share in each)
    share = _share(known, now.words, now.word_total)
    if usual >= _LEAST_KNOWN_SHARE and share < usual / 3:
        new = some((word for word in list(now.words)[:10] if word not in known), 3)
        evidence = f"its usual words make up {percent(share)} of it, not {percent(usual)}"
        evidence += f"; it has {new}" if new else ""
        yield "looks to be in another language or encoding", evidence


def usual_values(past: Outline, size: int, random: np.random.Generator) -> Values:
    """Texts of random common words, of about the usual lengths."""
    words, counts = zip(*(past.words or {"": 1}).items(), strict=True)
    lengths = random.choice(past.quantiles or [0], size).clip(max=1000) // 6 + 1
    shares = np.divide(counts, sum(counts))
    return np.array([" ".join(random.choice(words, int(n), p=shares)) for n in lengths], object)


def figures(profile: TextProfile) -> dict[str, object]:
    if not profile.present:
        return {}
    scale = profile.present / profile.lengths.size
    return {
        "top": [(word, round(n * scale)) for word, n in list(profile.words.items())[:10]],
        "length": profile.lengths.value_at(0.5),
    }


def _known(words: Mapping[str, int], total: int) -> tuple[set[str], float]:
    """The common words, and the share of a fresh text's words that would be among them."""
    least = max([_LEAST_TEXTS, *list(words.values())[_MOST_KNOWN : _MOST_KNOWN + 1]])
    # Leave-one-out: a word at the threshold is known only because of the text that has it.
    share = sum(count for count in words.values() if count > least) / max(total, 1)
    return {word for word, count in words.items() if count >= least}, share


def _share(known: set[str], words: Mapping[str, int], total: int) -> float:
    return sum(count for word, count in words.items() if word in known) / max(total, 1)


def _lengths(low: float, middle: float, high: float) -> str:
    return f"median {middle:,.0f} characters, mostly {low:,.0f} to {high:,.0f}"
