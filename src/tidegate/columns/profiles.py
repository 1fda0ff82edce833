"""TFDV's statistics of a column, as the few plain values that the data check works with."""

import dataclasses
import re
from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from tensorflow_metadata.proto.v0 import statistics_pb2

from tidegate.columns.two_sample import Percentiles
from tidegate.components.statistics import text
from tidegate.components.statistics.histograms import PERCENTILES, SERIAL, Floats
from tidegate.records.dataset import Dataset, Split

Statistics: TypeAlias = statistics_pb2.DatasetFeatureStatisticsList

COUNTED_VALUES = 2048
"""Counts are exact for a column with up to this many distinct values."""

_NAMED_AS_ID = re.compile(r"(^|[\W_])(?i:id|uuid|guid)$|[a-z](Id|ID)$")


@dataclasses.dataclass(frozen=True)
class Profile:
    name: str
    rows: int
    present: int

    @property
    def missing(self) -> int:
        return self.rows - self.present

    @property
    def identifier(self) -> bool:
        """Whether the values name things, so that fresh data is bound to bring others."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Texts(Profile):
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


@dataclasses.dataclass(frozen=True)
class Numbers(Profile):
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


@dataclasses.dataclass(frozen=True)
class FreeTexts(Profile):
    """Beyond `rows` and `present`, the figures are of a sample of `lengths.size` texts."""

    lengths: Percentiles
    """In characters."""
    words: Mapping[str, int]
    """How many texts have each of the commoner words, commonest first."""
    word_total: int
    """The sum of those counts over all words."""
    repeated: Mapping[str, int]
    """Whole texts that come again and again."""

    @property
    def identifier(self) -> bool:
        return False


def profiles(statistics: Statistics) -> dict[str, Profile]:
    (split,) = statistics.datasets
    found = (_profile(feature, split.num_examples) for feature in split.features)
    return {profile.name: profile for profile in found}


def pooled(dataset: Dataset, splits: Mapping[Split, Statistics]) -> Statistics:
    """The training split's statistics, with the counts, ranges and values of all splits.

    A schema is about the data, whichever side of a cut a row happens to fall on.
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


def _profile(feature: statistics_pb2.FeatureNameStatistics, rows: int) -> Profile:
    name = feature.path.step[0]
    custom = {statistic.name: statistic for statistic in feature.custom_stats}
    texts = feature.string_stats
    if text.LENGTHS in custom:
        return FreeTexts(
            name,
            rows,
            present=texts.common_stats.num_non_missing,
            lengths=_percentiles(custom[text.LENGTHS]),
            words=_counts(custom[text.WORDS]),
            word_total=round(custom[text.WORD_TOTAL].num),
            repeated=_counts(custom[text.REPEATED]),
        )
    if not feature.HasField("num_stats"):
        return Texts(name, rows, texts.common_stats.num_non_missing, texts.unique, _counts(texts))
    nonzero = _percentiles(custom.get(PERCENTILES, statistics_pb2.CustomStatistic()))
    return Numbers(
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
