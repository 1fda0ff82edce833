"""TFDV's statistics generators, which it does not export, run in a single Beam combine."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import pyarrow as pa
from tensorflow_data_validation.statistics.generators.basic_stats_generator import (
    BasicStatsGenerator,
)
from tensorflow_data_validation.statistics.generators.top_k_uniques_sketch_stats_generator import (
    TopKUniquesSketchStatsGenerator,
)
from tensorflow_data_validation.types import PerFeatureStatsConfig
from tfx_bsl.statistics import merge_util

from tidegate.components.statistics.histograms import NumberSketch

# Counts are exact for a column with up to this many distinct values.
_COUNTED_VALUES = 2048


@dataclasses.dataclass
class _Partial:
    generated: list[Any]
    """The accumulator of each of TFDV's generators."""
    numbers: dict[str, NumberSketch]


class Summarise(beam.CombineFn):
    """From Arrow batches of tf.Examples to their serialized statistics."""

    def __init__(self) -> None:
        super().__init__()
        without_histograms = PerFeatureStatsConfig([], PerFeatureStatsConfig.INCLUDE)
        self._generators = [
            BasicStatsGenerator(feature_config=without_histograms),
            TopKUniquesSketchStatsGenerator(
                num_top_values=20,
                num_rank_histogram_buckets=_COUNTED_VALUES,
                num_misragries_buckets=_COUNTED_VALUES,
                num_kmv_buckets=2 * _COUNTED_VALUES,
                length_counter_sampling_rate=0,
            ),
        ]

    def create_accumulator(self) -> _Partial:
        return _Partial([generator.create_accumulator() for generator in self._generators], {})

    def add_input(self, partial: _Partial, batch: pa.RecordBatch) -> _Partial:
        pairs = zip(self._generators, partial.generated, strict=True)
        partial.generated = [generator.add_input(so_far, batch) for generator, so_far in pairs]
        for field, column in zip(batch.schema, batch.columns, strict=True):
            if pa.types.is_floating(field.type.value_type):
                if field.name not in partial.numbers:
                    partial.numbers[field.name] = NumberSketch()
                partial.numbers[field.name].add(column.flatten().to_numpy())
        return partial

    def merge_accumulators(self, partials: Iterable[_Partial]) -> _Partial:
        remaining = iter(partials)
        merged = next(remaining)
        for partial in remaining:
            triples = zip(self._generators, merged.generated, partial.generated, strict=True)
            merged.generated = [generator.merge_accumulators(two) for generator, *two in triples]
            for name, sketch in partial.numbers.items():
                if merged.numbers.setdefault(name, sketch) is not sketch:
                    merged.numbers[name].merge(sketch)
        return merged

    def extract_output(self, partial: _Partial) -> bytes:
        pairs = zip(self._generators, partial.generated, strict=True)
        parts = [generator.extract_output(generated) for generator, generated in pairs]
        statistics = merge_util.merge_dataset_feature_statistics(parts)
        for feature in statistics.datasets[0].features:
            if sketch := partial.numbers.get(feature.path.step[0]):
                sketch.complete(feature)
        return bytes(statistics.SerializeToString(deterministic=True))
