"""How today's eval columns reach a model that may have been trained on others.

A conversion that handicapped the served model would let a worse candidate through,
so a column is converted only where the model gets what its own clients send.
"""

import dataclasses
import os
import re
from typing import Literal

import numpy as np
from tensorflow_metadata.proto.v0 import statistics_pb2

from tidegate import files, names
from tidegate.dataset import stored
from tidegate.dataset.stored import StoredSplit, Values
from tidegate.records.dataset import KIND_NOUNS, Column
from tidegate.records.manifest import STATISTICS_FILE, Manifest
from tidegate.seams.feature_types import FEATURE_TYPES, ColumnType
from tidegate.targets import target_of
from tidegate.wording import some

# From here up, float32 no longer holds every whole number.
_EXACT_IN_FLOAT32 = 1 << 24


class CannotScoreError(Exception):
    """Its message completes "The version in service cannot score today's eval data: "."""


@dataclasses.dataclass(frozen=True)
class Feed:
    name: str
    """As the model knows the column."""
    source: str
    """As today's examples name it."""
    conversion: Literal["to_number", "to_code"] | None = None

    def convert(self, values: Values) -> Values:
        if self.conversion == "to_number":
            return self._numbers(values)
        return self._codes(values) if self.conversion == "to_code" else values

    def _numbers(self, values: Values) -> Values:
        try:
            return stored.as_numbers(values)
        except ValueError as error:
            raise CannotScoreError(f'it reads "{self.name}" as a number, and {error}') from None

    def _codes(self, values: Values) -> Values:
        present = ~np.isnan(values)
        given = values[present]
        if len(odd := given[(given != np.round(given)) | (abs(given) >= _EXACT_IN_FLOAT32)]):
            raise CannotScoreError(
                f'it reads "{self.name}" as a category, which is now read as a number, and how '
                f"the file spelt {odd[0]:g} is lost"
            )
        codes = np.full(len(values), b"", object)
        codes[present] = given.astype(np.int64).astype(bytes).tolist()
        return codes


def for_candidate(manifest: Manifest) -> tuple[Feed, ...]:
    return tuple(Feed(name, name) for name in manifest.tensors)


def for_served(folder: str, manifest: Manifest, split: StoredSplit) -> tuple[Feed, ...]:
    dataset = split.dataset
    if manifest.kind != dataset.kind:
        was, now = KIND_NOUNS[manifest.kind], KIND_NOUNS[dataset.kind]
        raise CannotScoreError(f"it reads {was}, not {now}")
    if manifest.task != dataset.task:
        raise CannotScoreError(
            f"it predicts {target_of(manifest).noun}, not {target_of(dataset).noun}"
        )
    if why := target_of(dataset).code.why_incomparable(dataset, manifest):
        raise CannotScoreError(why)
    if split.payload:
        return for_candidate(manifest)

    sources = names.match(manifest.tensors, split.columns(manifest.tensors))
    if lost := [name for name in manifest.tensors if name not in sources]:
        raise CannotScoreError(f"it reads {some(lost)}, for which the eval data has no values")
    if dataset.label in sources.values():
        raise CannotScoreError(f'it reads "{dataset.label}", which is now the label')
    types = split.types
    read = ((column, sources[column.name]) for column in manifest.columns)
    return tuple(_feed(folder, column, source, types.get(source)) for column, source in read)


def _feed(folder: str, column: Column, source: str, today: ColumnType | None) -> Feed:
    was, now = FEATURE_TYPES[column.type], FEATURE_TYPES[today] if today else None
    if now is was:
        return Feed(column.name, source)
    if now is None or now.spelling is None:
        return Feed(column.name, source, "to_number" if was.is_float else None)
    if was.spelling is None and _was_spelt(now.spelling, folder, column.name):
        return Feed(column.name, source, "to_code" if now.is_float else None)
    raise CannotScoreError(
        f'it reads "{column.name}" as a {column.type}, which cannot be recovered from the '
        f"{today} that today's config makes of it"
    )


def _was_spelt(pattern: str, folder: str, name: str) -> bool:
    """Whether the categories that a version was trained on are known, and all look like this."""
    if not files.is_file(path := os.path.join(folder, STATISTICS_FILE)):
        return False
    statistics = statistics_pb2.DatasetFeatureStatisticsList.FromString(files.read(path))
    values = [
        bucket.label
        for dataset in statistics.datasets
        for feature in dataset.features
        if name in (feature.name, *feature.path.step)
        for bucket in feature.string_stats.rank_histogram.buckets
    ]
    return bool(values) and all(re.fullmatch(pattern, value) for value in values)
