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

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.number.check import HistogramSketch
from tidegate.columns.profiles import COUNTED_VALUES
from tidegate.columns.text.check import TextSketch
from tidegate.records.dataset import Column


@dataclasses.dataclass
class _Partial:
    generated: list[Any]
    """The accumulator of each of TFDV's generators."""
    sketches: dict[str, Any]
    """Of each column of numbers or of free text."""


class Summarise(beam.CombineFn):
    """From Arrow batches of tf.Examples to their serialized statistics."""

    def __init__(self, columns: Iterable[Column] = ()) -> None:
        """Any column of strings that is not given is counted as a category."""
        super().__init__()
        self._free_text = {c.name for c in columns if COLUMN_TYPES[c.type].has_words}
        without_histograms = PerFeatureStatsConfig([], PerFeatureStatsConfig.INCLUDE)
        self._generators = [
            BasicStatsGenerator(feature_config=without_histograms),
            TopKUniquesSketchStatsGenerator(
                num_top_values=20,
                num_rank_histogram_buckets=COUNTED_VALUES,
                num_misragries_buckets=COUNTED_VALUES,
                num_kmv_buckets=2 * COUNTED_VALUES,
                length_counter_sampling_rate=0,
            ),
        ]

    def create_accumulator(self) -> _Partial:
        return _Partial([generator.create_accumulator() for generator in self._generators], {})

    def add_input(self, partial: _Partial, batch: pa.RecordBatch) -> _Partial:
        names = [name for name in batch.schema.names if name not in self._free_text]
        counted = pa.record_batch([batch[name] for name in names], names)
        triples = zip(self._generators, partial.generated, (batch, counted), strict=True)
        partial.generated = [generator.add_input(*given) for generator, *given in triples]
        for field, column in zip(batch.schema, batch.columns, strict=True):
            if pa.types.is_floating(field.type.value_type):
                if field.name not in partial.sketches:
                    partial.sketches[field.name] = HistogramSketch()
                partial.sketches[field.name].add(column.flatten().to_numpy())
            elif field.name in self._free_text:
                partial.sketches.setdefault(field.name, TextSketch()).add(column.flatten())
        return partial

    def merge_accumulators(self, partials: Iterable[_Partial]) -> _Partial:
        remaining = iter(partials)
        merged = next(remaining)
        for partial in remaining:
            triples = zip(self._generators, merged.generated, partial.generated, strict=True)
            merged.generated = [generator.merge_accumulators(two) for generator, *two in triples]
            for name, sketch in partial.sketches.items():
                if merged.sketches.setdefault(name, sketch) is not sketch:
                    merged.sketches[name].merge(sketch)
        return merged

    def extract_output(self, partial: _Partial) -> bytes:
        pairs = zip(self._generators, partial.generated, strict=True)
        parts = [generator.extract_output(generated) for generator, generated in pairs]
        statistics = merge_util.merge_dataset_feature_statistics(parts)
        for feature in statistics.datasets[0].features:
            if sketch := partial.sketches.get(feature.path.step[0]):
                sketch.complete(feature)
        return bytes(statistics.SerializeToString(deterministic=True))
