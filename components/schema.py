"""Schema: what today's data looks like, and how Transform is to read it.

TFDV's own inference describes one sample exactly, so the next sample breaks it. This one
leaves room for chance: it asks only what any fresh sample of the same source would meet.
"""

import math
import os
from collections.abc import Mapping

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types import standard_artifacts

from tidegate import files
from tidegate.components import statistics_gen
from tidegate.components.statistics.profiles import Profile, Statistics, Texts, pooled, profiles
from tidegate.records.dataset import Dataset, Split

FILE = "schema.pbtxt"

# A category's values are listed if they are this few, and must then cover this share of rows.
MAX_LISTED_VALUES, LISTED_SHARE = 100, 0.8


@component
def Schema(
    examples: InputArtifact[standard_artifacts.Examples],
    statistics: InputArtifact[standard_artifacts.ExampleStatistics],
    schema: OutputArtifact[standard_artifacts.Schema],
) -> None:
    inferred = infer(Dataset.load(examples.uri), statistics_gen.load_all(statistics.uri))
    files.write(os.path.join(schema.uri, FILE), text_format.MessageToString(inferred))


def load(uri: str) -> schema_pb2.Schema:
    return text_format.Parse(files.read(os.path.join(uri, FILE)), schema_pb2.Schema())


def transform_schema(dataset: Dataset) -> schema_pb2.Schema:
    """Has each column read as a dense `[batch, 1]` tensor, with NaN or "" where it is missing."""
    schema = schema_pb2.Schema()
    tensors = schema.tensor_representation_group[""].tensor_representation
    for column in statistics_gen.described_columns(dataset):
        dense = tensors[column.name].dense_tensor
        dense.column_name = column.name
        dense.shape.dim.add(size=1)
        if column.type == "number":
            schema.feature.add(name=column.name, type=schema_pb2.FLOAT)
            dense.default_value.float_value = math.nan
        else:
            schema.feature.add(name=column.name, type=schema_pb2.BYTES)
            dense.default_value.bytes_value = b""
    return schema


def infer(dataset: Dataset, splits: Mapping[Split, Statistics]) -> schema_pb2.Schema:
    """`transform_schema`, and what later data is expected to be like."""
    schema = transform_schema(dataset)
    found = profiles(pooled(dataset, splits))
    dates = {column.name for column in dataset.columns if column.type == "date"}
    for feature in schema.feature:
        profile = found[feature.name]
        _expect_presence(feature, profile)
        if feature.name in dates:
            feature.time_domain.SetInParent()
        elif isinstance(profile, Texts) and feature.name == dataset.label:
            feature.string_domain.value.extend(sorted({*profile.counts, *(dataset.classes or ())}))
        elif isinstance(profile, Texts) and _values_are_known(profile):
            feature.string_domain.value.extend(sorted(profile.counts))
            feature.distribution_constraints.min_domain_mass = LISTED_SHARE
    return schema


def _expect_presence(feature: schema_pb2.Feature, profile: Profile) -> None:
    share = profile.present / profile.rows
    smoothed = (profile.present + 1) / (profile.rows + 2)
    chance = 2 * math.sqrt(smoothed * (1 - smoothed) / min(profile.rows, 100))
    if (least := math.floor((share - 0.2 - chance) * 20) / 20) > 0:
        feature.presence.min_fraction = least
    if profile.present >= 10 and share >= 0.05:
        feature.presence.min_count = 1


def _values_are_known(profile: Texts) -> bool:
    # The share of values seen once estimates the share of fresh rows that bring a new one.
    seen_once = sum(count == 1 for count in profile.counts.values())
    return (
        profile.distinct <= MAX_LISTED_VALUES
        and not profile.identifier
        and seen_once + 1 <= 0.05 * profile.present
    )
