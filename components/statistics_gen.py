"""StatisticsGen: TFDV's statistics of each split, computed on whole Arrow batches.

The stock executor reads record by record in Python and builds some twenty Beam stages for
each split. This one runs TFDV's generators in a single combine and writes the same artifact,
less the histogram of values per row, which is always one.
"""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from typing import Any, cast

import apache_beam as beam
import pyarrow as pa
from tensorflow_data_validation.statistics.generators.basic_stats_generator import (
    BasicStatsGenerator,
)
from tensorflow_data_validation.statistics.generators.top_k_uniques_sketch_stats_generator import (
    TopKUniquesSketchStatsGenerator,
)
from tensorflow_data_validation.types import PerFeatureStatsConfig
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils, standard_artifacts
from tfx_bsl.statistics import merge_util

from tidegate import files
from tidegate.components.examples import shards
from tidegate.components.examples.decoding import decode
from tidegate.components.statistics.histograms import NumberSketch
from tidegate.components.statistics.profiles import Statistics
from tidegate.records.dataset import SPLITS, Column, Dataset, Split, split_folder

# Counts are exact for a column with up to this many distinct values.
_COUNTED_VALUES = 2048


@component(use_beam=True)
def StatisticsGen(
    examples: InputArtifact[standard_artifacts.Examples],
    statistics: OutputArtifact[standard_artifacts.ExampleStatistics],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    with beam_pipeline as pipeline:
        splits = generate(pipeline, examples.uri, statistics.uri)
    statistics.split_names = artifact_utils.encode_split_names(splits)


def generate(pipeline: beam.Pipeline, examples: str, uri: str) -> list[Split]:
    """Adds the work to a Beam pipeline, and returns the splits that have any examples."""
    dataset = Dataset.load(examples)
    splits = [split for split in SPLITS if dataset.size(split)]
    work = [(split, path) for split in splits for path in files.walk(split_folder(examples, split))]
    _ = (
        pipeline
        | "ListShards" >> beam.Create(work)
        | "Decode" >> beam.FlatMap(_decode, columns=described_columns(dataset))
        | "Summarise" >> beam.CombinePerKey(Summarise())
        | "Write" >> beam.Map(_write, uri=uri)
    )
    return splits


def path(uri: str, split: Split) -> str:
    return os.path.join(split_folder(uri, split), "FeatureStats.pb")


def load(uri: str, split: Split) -> Statistics | None:
    """A split's statistics, or None if it has no examples."""
    file = path(uri, split)
    return Statistics.FromString(files.read(file)) if files.is_file(file) else None


def load_all(uri: str) -> dict[Split, Statistics]:
    return {split: found for split in SPLITS if (found := load(uri, split)) is not None}


def described_columns(dataset: Dataset) -> list[Column]:
    """What a model learns from: never the key, the eval file's other columns, or pixels."""
    weight = [Column(name=dataset.weight, type="number")] if dataset.weight else []
    return [*dataset.columns, Column(name=dataset.label, type="category"), *weight]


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


def _decode(work: tuple[str, str], columns: list[Column]) -> Iterator[tuple[str, pa.RecordBatch]]:
    split, shard = work
    for batch in decode(shards.read(shard), columns):
        yield split, batch


def _write(summary: tuple[str, bytes], uri: str) -> None:
    split, statistics = summary
    files.write(path(uri, cast(Split, split)), statistics)
