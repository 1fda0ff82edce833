"""The statistics of each split: which columns they cover, how they are made and where they lie."""

import os
from collections.abc import Iterator
from typing import cast

import apache_beam as beam
import pyarrow as pa

from tidegate import files
from tidegate.checks.internals import Summarise
from tidegate.columns.profiles import Statistics
from tidegate.dataset import shards
from tidegate.records.dataset import SPLITS, Column, Dataset, Split, split_folder


def generate(pipeline: beam.Pipeline, examples: str, uri: str) -> list[Split]:
    """Adds the work to a Beam pipeline, and returns the splits that have any examples."""
    dataset = Dataset.load(examples)
    splits = [split for split in SPLITS if dataset.size(split)]
    work = [(split, path) for split in splits for path in files.walk(split_folder(examples, split))]
    _ = (
        pipeline
        | "ListShards" >> beam.Create(work)
        | "Decode" >> beam.FlatMap(_decode, columns=dataset.described_columns)
        | "Summarise" >> beam.CombinePerKey(Summarise(dataset.columns))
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


def _decode(work: tuple[str, str], columns: list[Column]) -> Iterator[tuple[str, pa.RecordBatch]]:
    split, shard = work
    for batch in shards.read_columns(shard, columns):
        yield split, batch


def _write(summary: tuple[str, bytes], uri: str) -> None:
    split, statistics = summary
    files.write(path(uri, cast(Split, split)), statistics)
