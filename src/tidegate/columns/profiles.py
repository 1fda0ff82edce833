"""Three summaries of a column's values.

A `Sketch` accumulates values and writes TFDV's statistics. A `Profile` holds the parts of those
statistics that the drift tests use. An `Outline` is the smaller summary kept for later runs.
"""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import statistics_pb2

from tidegate.columns.two_sample import Percentiles
from tidegate.columns.values import Floats
from tidegate.records.base import Value
from tidegate.records.dataset import Dataset, Split

Statistics: TypeAlias = statistics_pb2.DatasetFeatureStatisticsList

COUNTED_VALUES = 2048
"""Counts are exact for a column with up to this many distinct values."""

# The names of custom statistics: of numbers, and of free text.
PERCENTILES, SERIAL = "nonzero_percentiles", "serial_number"
LENGTHS, WORDS, WORD_TOTAL, REPEATED = "lengths", "words", "word_total", "repeated_texts"

# The middle of each twentieth of the rows.
_RANKS = np.arange(0.025, 1, 0.05)
_VALUES_KEPT = 200
_NAMED_AS_ID = re.compile(r"(^|[\W_])(?i:id|uuid|guid)$|[a-z](Id|ID)$")


class Sketch(Protocol):
    """Its size is bounded, however many values it is given."""

    def add(self, values: pa.Array) -> None:
        """`values` has no nulls."""

    def complete(self, feature: statistics_pb2.FeatureNameStatistics) -> None:
        """Writes this type's statistics into `feature`, which already has the common counts."""


class Outline(Value):
    """A column of one split, in a few hundred bytes."""

    rows: int
    present: int
    others: int
    """How many values differ from the commonest one."""
    zeros: int = 0
    quantiles: tuple[float, ...] = ()
    """Twenty evenly spaced quantiles of the non-zero numbers, or of the lengths of texts."""
    span: tuple[float, float] | None = None
    shares: dict[str, float] = {}
    """For strings: the share of each of the commonest values."""
    words: dict[str, int] = {}
    word_total: int = 0
    """For free text: as in its profile."""

    @property
    def nonzero(self) -> int:
        return self.present - self.zeros


@dataclasses.dataclass(frozen=True)
class Profile(ABC):
    name: str
    rows: int
    present: int

    @property
    def missing(self) -> int:
        return self.rows - self.present

    @property
    @abstractmethod
    def identifier(self) -> bool:
        """Whether the values are identifiers, so that new data will always have new ones."""

    @abstractmethod
    def outline(self) -> Outline: ...

    def _outline(self, commonest: int = 0, **figures: Any) -> Outline:
        others = self.present - commonest
        return Outline(rows=self.rows, present=self.present, others=others, **figures)


@dataclasses.dataclass(frozen=True)
class CategoryProfile(Profile):
    distinct: int
    counts: Mapping[str, int]
    """Commonest first. Estimates, and only of the commoner values, unless `complete`."""

    def count(self, value: str) -> int:
        return min(self.counts.get(value, 0), self.present)

    def share(self, value: str) -> float:
        return self.count(value) / self.present

    @property
    def complete(self) -> bool:
        return len(self.counts) >= self.distinct

    @property
    def identifier(self) -> bool:
        if self.distinct < 20 or max(self.counts.values(), default=0) > self.present / 5:
            return False
        named = self.distinct > 100 and _NAMED_AS_ID.search(self.name)
        return bool(named) or self.distinct > self.present / 4

    def outline(self) -> Outline:
        kept = list(self.counts)[:_VALUES_KEPT]
        shares = {value: round(self.share(value), 6) for value in kept}
        return self._outline(max(map(self.count, kept), default=0), shares=shares)


@dataclasses.dataclass(frozen=True)
class NumberProfile(Profile):
    stats: statistics_pb2.NumericStatistics
    serial: bool
    percentiles: Floats
    """Of the values other than zero, in order and without repeats."""
    shares: Floats
    """The share of those values up to and including each of `percentiles`."""

    @property
    def nonzero(self) -> int:
        return self.present - int(self.stats.num_zeros)

    @property
    def identifier(self) -> bool:
        many_whole = len(self.percentiles) > 50 and not np.any(self.percentiles % 1)
        return self.serial or bool(many_whole and _NAMED_AS_ID.search(self.name))

    def outline(self) -> Outline:
        if not self.present:
            return self._outline()
        zeros, span = self.stats.num_zeros, (self.stats.min, self.stats.max)
        if not len(self.shares):
            return self._outline(zeros, zeros=zeros, span=span)
        quantiles = tuple(self.percentiles[self.shares.searchsorted(_RANKS)].tolist())
        heaviest = round(np.diff(self.shares, prepend=0).max() * self.nonzero)
        return self._outline(max(zeros, heaviest), zeros=zeros, span=span, quantiles=quantiles)


@dataclasses.dataclass(frozen=True)
class TextProfile(Profile):
    """All figures but `rows` and `present` describe a sample of `lengths.size` texts."""

    lengths: Percentiles
    """In characters."""
    words: Mapping[str, int]
    """How many texts have each of the commoner words, commonest first."""
    word_total: int
    """The sum of those counts over all words."""
    repeated: Mapping[str, int]
    """The counts of whole texts that occur often."""

    @property
    def identifier(self) -> bool:
        return False

    def outline(self) -> Outline:
        if not self.present:
            return self._outline()
        shares = {text: count / self.lengths.size for text, count in self.repeated.items()}
        return self._outline(
            round(max(shares.values(), default=0) * self.present),
            shares=shares,
            quantiles=tuple(map(self.lengths.value_at, _RANKS)),
            span=(self.lengths.values[0], self.lengths.values[-1]),
            words=dict(list(self.words.items())[:_VALUES_KEPT]),
            word_total=self.word_total,
        )


def profiles(statistics: Statistics) -> dict[str, Profile]:
    (split,) = statistics.datasets
    found = (profile_of(feature, split.num_examples) for feature in split.features)
    return {profile.name: profile for profile in found}


def pooled(dataset: Dataset, splits: Mapping[Split, Statistics]) -> Statistics:
    """The training split's statistics, with the counts, ranges and values of all splits.

    A schema describes all the data, whichever split a row falls in.
    """
    whole = Statistics()
    whole.CopyFrom(splits["train"])
    parts = [statistics.datasets[0] for statistics in splits.values()]
    whole.datasets[0].num_examples = sum(part.num_examples for part in parts)
    by_name = [{feature.path.step[0]: feature for feature in part.features} for part in parts]
    for feature in whole.datasets[0].features:
        name = feature.path.step[0]
        if feature.HasField("num_stats"):
            _pool_numbers(feature.num_stats, [part[name].num_stats for part in by_name])
            continue
        texts = [part[name].string_stats for part in by_name]
        # The classes are counted exactly, however many there are.
        each = dataset.counts.values() if name == dataset.label else map(_counts, texts)
        _pool_texts(feature.string_stats, texts, sum(map(Counter, each), Counter()))
    return whole


def profile_of(feature: statistics_pb2.FeatureNameStatistics, rows: int) -> Profile:
    name = feature.path.step[0]
    custom = {statistic.name: statistic for statistic in feature.custom_stats}
    texts = feature.string_stats
    if LENGTHS in custom:
        return TextProfile(
            name,
            rows,
            present=texts.common_stats.num_non_missing,
            lengths=_percentiles(custom[LENGTHS]),
            words=_counts(custom[WORDS]),
            word_total=round(custom[WORD_TOTAL].num),
            repeated=_counts(custom[REPEATED]),
        )
    if not feature.HasField("num_stats"):
        return CategoryProfile(
            name, rows, texts.common_stats.num_non_missing, texts.unique, _counts(texts)
        )
    nonzero = _percentiles(custom.get(PERCENTILES, statistics_pb2.CustomStatistic()))
    return NumberProfile(
        name,
        rows,
        present=feature.num_stats.common_stats.num_non_missing,
        stats=feature.num_stats,
        serial=SERIAL in custom,
        percentiles=nonzero.values,
        shares=nonzero.shares,
    )


def _percentiles(statistic: statistics_pb2.CustomStatistic) -> Percentiles:
    buckets = statistic.histogram.buckets
    counts = np.array([bucket.sample_count for bucket in buckets])
    values = np.array([bucket.high_value for bucket in buckets])
    return Percentiles(values, np.cumsum(counts) / max(counts.sum(), 1), round(counts.sum()))


def _counts(
    texts: statistics_pb2.StringStatistics | statistics_pb2.CustomStatistic,
) -> dict[str, int]:
    return {bucket.label: round(bucket.sample_count) for bucket in texts.rank_histogram.buckets}


def _pool_numbers(
    whole: statistics_pb2.NumericStatistics, parts: list[statistics_pb2.NumericStatistics]
) -> None:
    _pool_presence(whole.common_stats, [part.common_stats for part in parts])
    whole.num_zeros = sum(part.num_zeros for part in parts)
    if filled := [part for part in parts if part.common_stats.num_non_missing]:
        whole.min, whole.max = min(part.min for part in filled), max(part.max for part in filled)


def _pool_texts(
    whole: statistics_pb2.StringStatistics,
    parts: list[statistics_pb2.StringStatistics],
    counts: Counter[str],
) -> None:
    _pool_presence(whole.common_stats, [part.common_stats for part in parts])
    whole.unique = max(len(counts), *(part.unique for part in parts))
    whole.ClearField("rank_histogram")
    for rank, (value, count) in enumerate(counts.most_common()):
        buckets = whole.rank_histogram.buckets
        buckets.add(low_rank=rank, high_rank=rank, label=value, sample_count=count)


def _pool_presence(
    whole: statistics_pb2.CommonStatistics, parts: list[statistics_pb2.CommonStatistics]
) -> None:
    present = sum(part.num_non_missing for part in parts)
    whole.num_missing = sum(part.num_missing for part in parts)
    whole.num_non_missing = whole.tot_num_values = present
    whole.min_num_values = whole.max_num_values = whole.avg_num_values = min(present, 1)
