"""TFRecord shards of tf.Example: from Arrow columns, and back to them.

One worker reads or writes a whole shard. Beam's own TFRecord source and sink handle each record
in Python, which costs more than the work that the steps do with them. So does parsing, so a table's
shard has a copy in Arrow's format beside it, which the steps that want columns read instead.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue
from tensorflow.core.example.feature_pb2 import Feature, Features

from tidegate import files, threads
from tidegate.columns import COLUMN_TYPES, pictures
from tidegate.records.dataset import IMAGE, IMAGE_SHAPE, Column, Stored, pixels_folder, split_folder

_MISSING = -1
_ENCODED_CELLS = 1 << 20
# Each column of a batch has a fixed cost, and a table may have hundreds.
BATCH_ROWS = 8192


def read(
    path: str, max_records: int = BATCH_ROWS, max_bytes: int = 32 << 20
) -> Iterator[list[bytes]]:
    """A shard's records, in batches that are bounded in number and in size."""
    batch: list[bytes] = []
    size = 0
    for record in tf.compat.v1.io.tf_record_iterator(path):
        batch.append(record)
        size += len(record)
        if len(batch) >= max_records or size >= max_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def writer(path: str) -> tf.io.TFRecordWriter:
    if not files.is_remote(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    return tf.io.TFRecordWriter(path)


def write(path: str, records: Iterable[bytes]) -> None:
    with writer(path) as shard:
        for record in records:
            shard.write(record)


class ShardWriter(contextlib.ExitStack):
    """One shard of a split. Images are stored twice: without their pixels, and with them."""

    def __init__(self, examples: str, split: Stored, name: str, has_images: bool = False) -> None:
        super().__init__()
        folders = (split_folder, pixels_folder) if has_images else (split_folder,)
        self._plain, *self._with_pixels = (
            self.enter_context(writer(os.path.join(folder(examples, split), name)))
            for folder in folders
        )

    def write(self, table: pa.Table) -> None:
        if self._with_pixels:
            for record, image in zip(without_pixels(table), table[IMAGE], strict=True):
                self.write_image(record, image.as_py())
        else:
            for record in _encoded(table):
                self._plain.write(record)

    def write_image(self, record: bytes, content: bytes) -> None:
        example = tf.train.Example.FromString(record)
        features = example.features.feature
        for name in [name for name in features if not features[name].WhichOneof("kind")]:
            del features[name]  # An image's example leaves out what is missing.
        self._plain.write(example.SerializeToString(deterministic=True))
        add_pixels(example, content)
        self._with_pixels[0].write(example.SerializeToString(deterministic=True))


def write_table(examples: str, split: Stored, name: str, table: pa.Table) -> None:
    """A whole shard, and its copy."""
    stored = pa.table(list(map(_as_stored, table.combine_chunks().columns)), table.column_names)
    with ShardWriter(examples, split, name) as shard:
        shard.write(stored)
    path = _copy_of(os.path.join(split_folder(examples, split), name))
    with files.open_write(path) as stream, pa.ipc.new_stream(stream, stored.schema) as copy:
        copy.write_table(stored, BATCH_ROWS)


def _as_stored(column: pa.Array) -> pa.Array:
    is_number = pa.types.is_floating(column.type)
    return column.cast(pa.float32(), safe=False) if is_number else column.cast(pa.large_binary())


def _copy_of(shard: str) -> str:
    folder, name = os.path.split(shard)
    examples, split = os.path.split(folder)
    return os.path.join(examples, f"Arrow-{split.removeprefix('Split-')}", f"{name}.arrow")


def without_pixels(table: pa.Table) -> Iterator[bytes]:
    return _encoded(table.drop([IMAGE]))


def add_pixels(example: tf.train.Example, content: bytes) -> None:
    example.features.feature[IMAGE].bytes_list.value.append(content)
    example.features.feature[IMAGE_SHAPE].int64_list.value.extend(pictures.shape(content))


def _encoded(table: pa.Table) -> Iterator[bytes]:
    batches = table.to_batches(max(1, _ENCODED_CELLS // table.num_columns))
    return itertools.chain.from_iterable(threads.in_order(encode, batches, lambda b: b.nbytes))


def encode(batch: pa.RecordBatch) -> list[bytes]:
    """Numbers become one float, text one string, and a null a feature of no kind.

    Transform gives such a feature its default, which it would not give to an empty list.

    A serialized feature is its value behind a prefix that depends only on the column's name and
    the value's length. So the library writes one prefix for each length, and Arrow joins the rest.
    tfx_bsl's encoder gives the same examples, several times more slowly.
    """
    parts: list[pa.Array] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        values = _as_stored(column)
        if pa.types.is_floating(values.type):
            parts.append(_number_features(name, values))
        else:
            parts += [_prefixes(values, functools.partial(_feature_prefix, name, False)), values]
    features = _joined(*parts)
    examples: list[bytes] = _joined(_prefixes(features, _example_prefix), features).to_pylist()
    return examples


def _number_features(name: str, numbers: pa.Array) -> pa.Array:
    """They are all of one length, so NumPy can lay them out."""
    prefix = _feature_prefix(name, True, 4)
    rows = np.empty(len(numbers), [("prefix", f"V{len(prefix)}"), ("value", "<f4")])
    rows["prefix"], rows["value"] = np.void(prefix), numbers.to_numpy(zero_copy_only=False)
    offsets = np.arange(len(rows) + 1) * rows.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(rows.view(np.uint8))]
    features = pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)
    if not numbers.null_count:
        return features
    missing = pa.scalar(_feature_prefix(name, True, _MISSING), pa.large_binary())
    return pc.if_else(numbers.is_valid(), features, missing)


def _joined(*parts: pa.Array) -> pa.Array:
    nothing = pa.scalar(b"", pa.large_binary())
    return pc.binary_join_element_wise(*parts, nothing, null_handling="replace")


def _prefixes(values: pa.Array, prefix: Callable[[int], bytes]) -> pa.Array:
    lengths = pc.binary_length(values).fill_null(_MISSING).dictionary_encode()
    prefixes = pa.array(map(prefix, lengths.dictionary.to_numpy().tolist()), pa.large_binary())
    return prefixes.take(lengths.indices)


@functools.lru_cache(maxsize=1 << 16)
def _feature_prefix(name: str, is_number: bool, length: int) -> bytes:
    features = Features(feature={name: Feature()})
    if length == _MISSING:
        length = 0
    elif is_number:
        features.feature[name].float_list.value.append(0)
    else:
        features.feature[name].bytes_list.value.append(bytes(length))
    serialized: bytes = features.SerializeToString()
    return serialized[: len(serialized) - length]


@functools.lru_cache(maxsize=1 << 16)
def _example_prefix(length: int) -> bytes:
    """An example has its features where `BytesValue` has its bytes: in field 1."""
    serialized: bytes = BytesValue(value=bytes(length)).SerializeToString()
    return serialized[: len(serialized) - length]


def arrow_schema(columns: Sequence[Column]) -> pa.Schema:
    def of(column: Column) -> pa.DataType:
        dtype = COLUMN_TYPES[column.type].dtype_of(column)
        return pa.large_binary() if dtype.hasobject else pa.from_numpy_dtype(dtype)

    return pa.schema((column.name, pa.large_list(of(column))) for column in columns)


def read_columns(
    path: str, columns: Sequence[Column], max_records: int = BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    """What `decode` makes of a shard's records."""
    if not files.is_file(copy := _copy_of(path)):
        yield from decode(read(path, max_records), columns)
        return
    schema, names = arrow_schema(columns), [c.exact_name or c.name for c in columns]
    with files.open_read(copy) as stream:
        for whole in pa.ipc.open_stream(stream):
            held = dict(zip(whole.schema.names, whole.columns, strict=True))
            stored = [held.get(name, pa.nulls(len(whole))) for name in names]
            for start in range(0, len(whole), max_records):
                parts = (column.slice(start, max_records) for column in stored)
                yield pa.record_batch(list(map(_as_lists, parts, schema.types)), schema=schema)


def _as_lists(column: pa.Array, kind: pa.DataType) -> pa.Array:
    offsets = pa.array(np.arange(len(column) + 1))
    if column.null_count:
        is_valid = column.is_valid().to_numpy(zero_copy_only=False)
        offsets = pa.array(np.append(0, is_valid.cumsum()), mask=np.append(~is_valid, False))
        column = column.drop_null()
    return pa.LargeListArray.from_arrays(offsets, column.cast(kind.value_type))


def decode(batches: Iterable[list[bytes]], columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    """What tfx_bsl's `ExamplesToRecordBatchDecoder` gives, with an empty feature as missing.

    That decoder builds a protocol buffer of each record; TensorFlow's parser does not.
    """
    schema = arrow_schema(columns)
    kinds = [
        pa.float32() if t.value_type == pa.float32() else pa.large_binary() for t in schema.types
    ]
    names = (column.exact_name or column.name for column in columns)
    parse = _parser(tuple(zip(names, map(pa.types.is_floating, kinds), strict=True)))
    for batch in batches:
        numbers, joined, ends, offsets = parse(np.array(batch, dtype=object))
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(joined)]
        text = pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)
        unread = {pa.float32(): pa.array(numbers), pa.large_binary(): text}
        lists = []
        for field, kind, own in zip(schema, kinds, offsets, strict=True):
            missing = np.append(own[1:] == own[:-1], False)
            values, unread[kind] = unread[kind][: own[-1]], unread[kind][own[-1] :]
            values = values.cast(field.type.value_type)
            lists.append(pa.LargeListArray.from_arrays(pa.array(own, mask=missing), values))
        yield pa.RecordBatch.from_arrays(lists, schema=schema)


@functools.lru_cache(maxsize=4)
def _parser(columns: tuple[tuple[str, bool], ...]) -> Callable[..., Any]:
    """Returns all numbers, and all text, concatenated: a Python object for each value is slower."""
    dtypes = [tf.float32 if is_float else tf.string for _, is_float in columns]
    with tf.Graph().as_default() as graph:
        records = tf.compat.v1.placeholder(tf.string, [None])
        parsed = tf.raw_ops.ParseExampleV2(
            serialized=records,
            names=[],
            sparse_keys=[],
            num_sparse=0,
            sparse_types=[],
            dense_keys=[],
            dense_defaults=[],
            dense_shapes=[],
            ragged_keys=[name for name, _ in columns],
            ragged_value_types=dtypes,
            ragged_split_types=[tf.int64] * len(columns),
        )
        numbers, text = (
            tf.concat([tf.zeros([0], t), *(v for v in parsed.ragged_values if v.dtype == t)], 0)
            for t in (tf.float32, tf.string)
        )
        ends = tf.cumsum(tf.pad(tf.cast(tf.strings.length(text), tf.int64), [[1, 0]]))
        outputs = numbers, tf.strings.reduce_join(text), ends, tf.stack(parsed.ragged_row_splits)
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.experimental.disable_thread_spinning = True
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    session = tf.compat.v1.Session(graph=graph, config=config)
    return lambda batch: session.run(outputs, {records: batch})
