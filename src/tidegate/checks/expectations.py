"""The schema of today's data.

TFDV's own inference describes one sample exactly, so the next sample breaks it. This one
leaves room for chance: it asks only what any fresh sample of the same source would meet.
"""

import math
import os
from collections.abc import Mapping

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tidegate import files
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.profiles import CategoryProfile, Profile, Statistics, pooled, profiles
from tidegate.records.dataset import Dataset, Split

FILE = "schema.pbtxt"


def save(schema: schema_pb2.Schema, uri: str) -> None:
    files.write(os.path.join(uri, FILE), text_format.MessageToString(schema))


def load(uri: str) -> schema_pb2.Schema:
    return text_format.Parse(files.read(os.path.join(uri, FILE)), schema_pb2.Schema())


def transform_schema(dataset: Dataset) -> schema_pb2.Schema:
    """Has each column read as a dense `[batch, 1]` tensor, with NaN or "" where it is missing."""
    schema = schema_pb2.Schema()
    tensors = schema.tensor_representation_group[""].tensor_representation
    for column in dataset.described_columns:
        dense = tensors[column.name].dense_tensor
        dense.column_name = column.name
        dense.shape.dim.add(size=1)
        COLUMN_TYPES[column.type].declare(schema.feature.add(name=column.name), dense.default_value)
    return schema


def infer(dataset: Dataset, splits: Mapping[Split, Statistics]) -> schema_pb2.Schema:
    """`transform_schema`, and what later data is expected to be like."""
    schema = transform_schema(dataset)
    found = profiles(pooled(dataset, splits))
    for column, feature in zip(dataset.described_columns, schema.feature, strict=True):
        profile = found[column.name]
        _expect_presence(feature, profile)
        if isinstance(profile, CategoryProfile) and column.name == dataset.label:
            feature.string_domain.value.extend(sorted({*profile.counts, *(dataset.classes or ())}))
        else:
            COLUMN_TYPES[column.type].expect(feature, profile)
    return schema


def _expect_presence(feature: schema_pb2.Feature, profile: Profile) -> None:
    share = profile.present / profile.rows
    smoothed = (profile.present + 1) / (profile.rows + 2)
    chance = 2 * math.sqrt(smoothed * (1 - smoothed) / min(profile.rows, 100))
    if (least := math.floor((share - 0.2 - chance) * 20) / 20) > 0:
        feature.presence.min_fraction = least
    if profile.present >= 10 and share >= 0.05:
        feature.presence.min_count = 1
