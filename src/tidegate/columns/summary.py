"""The summary of a column as the reader's batches go by, for commands that run no Beam job."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0.statistics_pb2 import FeatureNameStatistics

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.profiles import Profile, profile_of
from tidegate.columns.values import Hashes, hash_numbers, hash_strings
from tidegate.records.dataset import Column, ColumnSurvey

_LEVELS_KEPT = 500


class ColumnSummary:
    """Its memory does not grow with the rows."""

    def __init__(self, column: Column, capacity: int | None = None) -> None:
        """With a `capacity` it gives a survey, whose count of distinct values is exact up to that.

        Without one it gives a profile. Each is a pass over the values, so it never makes both.
        """
        self.column, self._type, self._capacity = column, COLUMN_TYPES[column.type], capacity
        self._rows, self._present, self._total = 0, 0, 0.0
        self._sketch = None if capacity else self._type.sketch()
        self._smallest: Hashes = np.empty(0, np.uint64)
        """The smallest hashes of distinct values: all of them, or enough to estimate how many."""
        self.levels: set[str] = set()
        """The first values of a category."""

    def add(self, values: pa.Array) -> None:
        present = values.drop_null()
        self._rows += len(values)
        self._present += len(present)
        if len(present):
            (self._sketch.add if self._sketch else self._count)(present)

    def _count(self, present: pa.Array) -> None:
        distinct = present.unique()
        if self._type.is_numeric:
            self._total += pc.sum(present).as_py()
        if self._type.has_levels and len(self.levels) < _LEVELS_KEPT:
            self.levels.update(distinct[:_LEVELS_KEPT].to_pylist())
        hashes = hash_numbers(distinct) if self._type.is_numeric else hash_strings(distinct)
        if self.is_estimate:
            hashes = hashes[hashes < self._smallest[-1]]
        self._smallest = np.union1d(self._smallest, hashes)[: self._capacity]

    @property
    def is_estimate(self) -> bool:
        return len(self._smallest) == self._capacity

    def survey(self) -> ColumnSurvey:
        present, distinct = self._present, len(self._smallest)
        if self.is_estimate:
            distinct = min(present, round((distinct - 1) * 2.0**64 / float(self._smallest[-1])))
        has_mean = self._type.is_numeric and present
        return ColumnSurvey(
            name=self.column.name,
            type=self.column.type,
            missing=self._rows - present,
            distinct=distinct,
            # The last digits of a sum depend on the order of the rows.
            mean=float(f"{self._total / present:.12g}") if has_mean else None,
        )

    def profile(self) -> Profile:
        """What StatisticsGen would give."""
        assert self._sketch
        feature = FeatureNameStatistics(path={"step": [self.column.name]})
        stats = feature.num_stats if self._type.is_numeric else feature.string_stats
        stats.common_stats.num_non_missing = self._present
        self._sketch.complete(feature)
        return profile_of(feature, self._rows)


class Profiler:
    """The profiles of all the columns of a table."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._summaries = [ColumnSummary(column) for column in columns]

    def add(self, batch: pa.RecordBatch) -> None:
        """The batch starts with the columns, in their order."""
        for summary, values in zip(self._summaries, batch.columns, strict=False):
            summary.add(values)

    def profiles(self) -> dict[str, Profile]:
        return {summary.column.name: summary.profile() for summary in self._summaries}
