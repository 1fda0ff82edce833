"""The histograms of a number column, in TFDV's format.

TFDV builds its own bucket by bucket in Python, which is most of its time on a wide table.
They are also too coarse to test for drift: in a column of mostly zeros, every decile is zero.
"""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx_bsl import sketches

Floats = npt.NDArray[np.float64]

# The names of custom statistics.
PERCENTILES, SERIAL = "nonzero_percentiles", "serial_number"

_BUCKETS = 10
_RANK_ERROR = 0.01
_POINTS_PER_BATCH = 1024


class NumberSketch:
    """A mergeable summary, of bounded size, of the values other than zero."""

    def __init__(self) -> None:
        self._quantiles = sketches.QuantilesSketch(_RANK_ERROR, 1 << 32, 1)
        self._whole_and_distinct = True

    def add(self, numbers: npt.NDArray[Any]) -> None:
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        self._whole_and_distinct = bool(
            self._whole_and_distinct and np.all(counts == 1) and np.all(values == np.rint(values))
        )
        values, counts = values[values != 0], counts[values != 0]
        if len(values) > _POINTS_PER_BATCH:
            # The sketch costs several times more per value than sorting does.
            values, cumulative = _thin(values, np.cumsum(counts), _POINTS_PER_BATCH)
            counts = np.diff(cumulative, prepend=0)
        if len(values):
            self._quantiles.AddValues(pa.array(values), pa.array(counts.astype(np.float64)))

    def merge(self, other: "NumberSketch") -> None:
        self._quantiles.Merge(other._quantiles)
        self._whole_and_distinct &= other._whole_and_distinct

    def complete(self, feature: statistics_pb2.FeatureNameStatistics) -> None:
        """Adds the median and the histograms to the rest of a column's statistics."""
        stats = feature.num_stats
        values, cumulative = self._nonzero()
        if len(values):
            percentiles = feature.custom_stats.add(name=PERCENTILES).histogram
            percentiles.type = statistics_pb2.Histogram.QUANTILES
            knots, below = _thin(values, cumulative, 100)
            _fill(percentiles, np.append(knots[0], knots), np.diff(below, prepend=0))
        if stats.num_zeros:
            at = int(np.searchsorted(values, 0))
            counts = np.insert(np.diff(cumulative, prepend=0), at, stats.num_zeros)
            values, cumulative = np.insert(values, at, 0), np.cumsum(counts)
        if not len(values):
            return
        total = cumulative[-1]
        stats.median = values[np.searchsorted(cumulative, total / 2)]

        edges = np.linspace(values[0], values[-1], _BUCKETS + 1 if len(values) > 1 else 2)
        below = cumulative[np.searchsorted(values, edges[1:], side="right") - 1]
        standard = stats.histograms.add(type=statistics_pb2.Histogram.STANDARD)
        _fill(standard, edges, np.diff(below, prepend=0))

        ranks = np.searchsorted(cumulative, np.linspace(0, total, _BUCKETS + 1))
        deciles = stats.histograms.add(type=statistics_pb2.Histogram.QUANTILES)
        _fill(deciles, values[ranks], np.full(_BUCKETS, total / _BUCKETS))

        # Measurements packed this closely would repeat a value by chance.
        if self._whole_and_distinct and values[-1] - values[0] < min(10, total / 20) * total:
            feature.custom_stats.add(name=SERIAL, num=1)

    def _nonzero(self) -> tuple[Floats, Floats]:
        """Distinct values in order, and the number of rows up to and including each."""
        values, cumulative = (
            array.flatten().to_numpy(zero_copy_only=False)
            for array in self._quantiles.GetQuantilesAndCumulativeWeights(1000)
        )
        last = np.append(values[1:] != values[:-1], True) & (values != 0) & (cumulative > 0)
        return values[last], cumulative[last]


def _thin(
    values: npt.NDArray[Any], cumulative: npt.NDArray[Any], points: int
) -> tuple[Floats, Floats]:
    """The values at evenly spaced ranks, the least and the greatest among them."""
    kept = np.unique(np.searchsorted(cumulative, np.linspace(0, cumulative[-1], points + 1)))
    return values[kept], cumulative[kept]


def _fill(histogram: statistics_pb2.Histogram, edges: Floats, counts: Floats) -> None:
    for low, high, count in zip(edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)
