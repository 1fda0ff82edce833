"""Summarises columns batch by batch, in bounded memory, for commands that run no Beam job."""

from collections import Counter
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
    """What `tidegate check` prints of a column. Distinct counts are exact up to `capacity`."""

    def __init__(self, column: Column, capacity: int) -> None:
        self.column, self._type, self._capacity = column, COLUMN_TYPES[column.type], capacity
        self._rows, self._present, self._total = 0, 0, 0.0
        self._smallest: Hashes = np.empty(0, np.uint64)
        """A k-minimum-values sketch: the smallest hashes of the distinct values."""
        self.levels: set[str] = set()
        """The first values of a category."""

    def add(self, values: pa.Array) -> None:
        present = values.drop_null()
        self._rows += len(values)
        self._present += len(present)
        if not len(present):
            return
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


class Profiler:
    """Makes the profiles that StatisticsGen would give for the same rows."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._sketches = {column.name: COLUMN_TYPES[column.type].sketch() for column in columns}
        self._present: Counter[str] = Counter()
        self._rows = 0

    def add(self, batch: pa.RecordBatch) -> None:
        """The batch starts with the columns, in their order."""
        self._rows += len(batch)
        for column, values in zip(self._columns, batch.columns, strict=False):
            if len(present := values.drop_null()):
                self._present[column.name] += len(present)
                if (column_type := COLUMN_TYPES[column.type]).is_numeric:
                    present = pa.array(column_type.to_numpy(present, column))
                self._sketches[column.name].add(present)

    def profiles(self) -> dict[str, Profile]:
        return {column.name: self._profile(column) for column in self._columns}

    def _profile(self, column: Column) -> Profile:
        feature = FeatureNameStatistics(path={"step": [column.name]})
        stats = feature.num_stats if COLUMN_TYPES[column.type].is_numeric else feature.string_stats
        stats.common_stats.num_non_missing = self._present[column.name]
        self._sketches[column.name].complete(feature)
        return profile_of(feature, self._rows)
