"""Profiles of the reader's batches as they go by, for `predict`, which runs no Beam job."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0.statistics_pb2 import FeatureNameStatistics
from tfx_bsl import sketches

from tidegate.columns.profiles import COUNTED_VALUES, Profile, Statistics, profiles
from tidegate.components.statistics.histograms import NumberSketch
from tidegate.components.statistics.text import TextSketch
from tidegate.records.dataset import Column, Spread
from tidegate.seams.feature_types import FEATURE_TYPES


class Profiler:
    """Gives what StatisticsGen would, in memory that does not grow with the rows."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._sketches = {column.name: _sketch_for(column) for column in columns}
        self._present = dict.fromkeys(self._sketches, 0)
        self._rows = 0

    def add(self, batch: pa.RecordBatch) -> None:
        """The batch starts with the columns, in their order."""
        self._rows += len(batch)
        for (name, sketch), column in zip(self._sketches.items(), batch.columns, strict=False):
            if len(present := column.drop_null()):
                self._present[name] += len(present)
                sketch.add(present)

    def profiles(self) -> dict[str, Profile]:
        statistics = Statistics()
        whole = statistics.datasets.add(num_examples=self._rows)
        for name, sketch in self._sketches.items():
            feature = whole.features.add(path={"step": [name]})
            stats = feature.num_stats if isinstance(sketch, _Numbers) else feature.string_stats
            stats.common_stats.num_non_missing = self._present[name]
            sketch.complete(feature)
        return profiles(statistics)


class _Numbers:
    def __init__(self) -> None:
        self._sketch, self._zeros = NumberSketch(), 0
        self._spread: Spread | None = None

    def add(self, values: pa.Array) -> None:
        stored = values.to_numpy().astype(np.float32)
        self._sketch.add(stored)
        self._zeros += int((stored == 0).sum())
        self._spread = Spread.joined([self._spread, Spread.of(stored.astype(float))])

    def complete(self, feature: FeatureNameStatistics) -> None:
        stats = feature.num_stats
        if spread := self._spread:
            stats.min, stats.max = spread.minimum, spread.maximum
            stats.mean, stats.std_dev, stats.num_zeros = spread.mean, spread.deviation, self._zeros
        self._sketch.complete(feature)


class _Levels:
    def __init__(self) -> None:
        self._counts = sketches.MisraGriesSketch(COUNTED_VALUES)
        self._distinct = sketches.KmvSketch(2 * COUNTED_VALUES)

    def add(self, values: pa.Array) -> None:
        self._counts.AddValues(values)
        self._distinct.AddValues(values)

    def complete(self, feature: FeatureNameStatistics) -> None:
        stats = feature.string_stats
        stats.unique = self._distinct.Estimate()
        for each in self._counts.Estimate().to_pylist():
            stats.rank_histogram.buckets.add(label=each["values"], sample_count=each["counts"])


def _sketch_for(column: Column) -> _Numbers | _Levels | TextSketch:
    entry = FEATURE_TYPES[column.type]
    return _Numbers() if entry.is_float else TextSketch() if entry.has_words else _Levels()
