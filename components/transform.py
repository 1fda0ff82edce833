"""Transform: tf.Transform's analysis of the training split, and the graph that results.

The stock executor reads record by record in Python, builds a protocol buffer of each, and traces
`preprocessing_fn` five times. This one reads whole shards, traces once, and writes the same
artifact. It transforms no examples: the Trainer does that, with the graph.
"""

import copy
import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import standard_artifacts
from tfx_bsl.public.tfxio import TensorAdapterConfig
from tfx_bsl.tfxio.tensor_representation_util import GetTensorRepresentationsFromSchema

from tidegate import files
from tidegate.checks import schemas
from tidegate.dataset import shards
from tidegate.modules.features.derived import OwnFeatures
from tidegate.modules.task import Features
from tidegate.modules.transform import Settings, preprocessing_fn
from tidegate.records.dataset import ENTITY, Column, Dataset, Split, split_folder
from tidegate.records.encoding import input_name


@component(use_beam=True)
def Transform(
    examples: InputArtifact[standard_artifacts.Examples],
    schema: InputArtifact[standard_artifacts.Schema],
    settings: Parameter[str],
    transform_graph: OutputArtifact[standard_artifacts.TransformGraph],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    parsed = Settings.model_validate_json(settings)
    analyse(
        beam_pipeline, examples.uri, schemas.load_inferred(schema.uri), parsed, transform_graph.uri
    )


def analyse(
    pipeline: beam.Pipeline, examples: str, schema: schema_pb2.Schema, settings: Settings, uri: str
) -> None:
    """Runs `pipeline`, and leaves in `uri` what `tft.TFTransformOutput` opens."""
    columns = Dataset.load(examples).described_columns
    stored = copy.deepcopy(dict(GetTensorRepresentationsFromSchema(schema)))
    if settings.by_entity:
        columns.append(Column(name=ENTITY, type="number"))
        stored[ENTITY] = schema_pb2.TensorRepresentation(
            dense_tensor={"column_name": ENTITY, "shape": {"dim": [{"size": 1}]}}
        )
        stored[ENTITY].dense_tensor.default_value.float_value = 0
    wide = [column.name for column in columns if column.exact_name]
    for name in wide:
        stored[name].dense_tensor.default_value.int_value = int(np.float64("nan").view(np.int64))
    tensors = TensorAdapterConfig(
        _as_bits(shards.arrow_schema(columns)),
        {input_name(name): how for name, how in stored.items()},
    )
    own = OwnFeatures()

    def features(inputs: Features) -> Features:
        raw = {name: inputs[input_name(name)] for name in stored}
        raw |= {name: tf.bitcast(raw[name], tf.float64) for name in wide}
        return preprocessing_fn(raw, settings, columns, own)

    raw_metadata = os.path.join(uri, tft.TFTransformOutput.RAW_METADATA_DIR)
    work = os.path.join(uri, "work")
    with own.blamed(), pipeline, tft_beam.Context(work, force_tf_compat_v1=True):
        batches = pipeline | "Read" >> _Read(examples, ["train"], columns)
        graph = (batches, tensors) | tft_beam.AnalyzeDataset(features)
        _ = graph | tft_beam.WriteTransformFn(uri)
        if own.were_traced:
            # Only here can a failure be traced to the user's line, so their code meets every
            # value that it later will: the other splits, and a row in which all is missing.
            others = pipeline | "ReadOthers" >> _Read(examples, ["validation", "eval"], columns)
            blank = pipeline | "One" >> beam.Create([None]) | beam.FlatMap(_blank, columns)
            tried = ((others, blank) | beam.Flatten(), tensors)
            _ = (tried, graph) | tft_beam.TransformDataset(output_record_batches=True)
        _ = tft.DatasetMetadata(schema) | tft_beam.WriteMetadata(raw_metadata, pipeline)
    files.remove(work)


@beam.ptransform_fn
def _Read(start: beam.Pipeline, examples: str, splits: list[Split], columns: list[Column]) -> Any:
    paths = [path for split in splits for path in files.walk(split_folder(examples, split))]
    return start | "ListShards" >> beam.Create(paths) | "Decode" >> beam.FlatMap(_decode, columns)


def _decode(shard: str, columns: list[Column]) -> Iterator[pa.RecordBatch]:
    return map(_for_graph, shards.read_columns(shard, columns))


def _blank(_: None, columns: list[Column]) -> Iterator[pa.RecordBatch]:
    return map(_for_graph, shards.decode([[b""]], columns))


def _for_graph(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Fills in the schema's defaults, which tfx_bsl would do one missing value at a time."""
    schema, filled = _as_bits(batch.schema), []
    offsets = pa.array(np.arange(len(batch) + 1))
    for name, lists, kind in zip(schema.names, batch.columns, schema.types, strict=True):
        if lists.null_count:
            values = lists.flatten()
            default = 0 if name == ENTITY else np.nan if pa.types.is_floating(values.type) else b""
            places = np.full(len(lists), len(values))
            places[lists.is_valid().to_numpy(zero_copy_only=False)] = np.arange(len(values))
            values = pa.concat_arrays([values, pa.array([default], values.type)]).take(places)
            lists = pa.LargeListArray.from_arrays(offsets, values)
        filled.append(lists.view(kind))
    return pa.record_batch(filled, schema=schema)


def _as_bits(schema: pa.Schema) -> pa.Schema:
    """tf.Transform takes no float64, so its graph is given their bits."""
    wide, bits = pa.large_list(pa.float64()), pa.large_list(pa.int64())
    return pa.schema(field.with_type(bits) if field.type == wide else field for field in schema)
