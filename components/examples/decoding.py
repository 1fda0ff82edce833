"""From serialized tf.Examples to Arrow batches, as TFDV, tf.Transform and the gate read them."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tidegate.records.dataset import Column
from tidegate.seams.feature_types import FEATURE_TYPES


def arrow_schema(columns: Sequence[Column]) -> pa.Schema:
    number, text = pa.large_list(pa.float32()), pa.large_list(pa.large_binary())
    return pa.schema((c.name, number if FEATURE_TYPES[c.type].is_float else text) for c in columns)


def decode(batches: Iterable[list[bytes]], columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    """What tfx_bsl's `ExamplesToRecordBatchDecoder` gives, with an empty feature as missing.

    That decoder builds a protocol buffer of each record; TensorFlow's parser does not.
    """
    parse = _parser(tuple((column.name, FEATURE_TYPES[column.type].is_float) for column in columns))
    schema = arrow_schema(columns)
    for batch in batches:
        numbers, joined, ends, offsets = parse(np.array(batch, dtype=object))
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(joined)]
        text = pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)
        unread = {pa.float32(): pa.array(numbers), pa.large_binary(): text}
        lists = []
        for field, own in zip(schema, offsets, strict=True):
            kind, missing = field.type.value_type, np.append(own[1:] == own[:-1], False)
            values, unread[kind] = unread[kind][: own[-1]], unread[kind][own[-1] :]
            lists.append(pa.LargeListArray.from_arrays(pa.array(own, mask=missing), values))
        yield pa.RecordBatch.from_arrays(lists, schema=schema)


@functools.lru_cache(maxsize=4)
def _parser(columns: tuple[tuple[str, bool], ...]) -> Callable[..., Any]:
    """Gives all numbers, and all text, end to end: a Python object for each value costs more."""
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
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    session = tf.compat.v1.Session(graph=graph, config=config)
    return lambda batch: session.run(outputs, {records: batch})
