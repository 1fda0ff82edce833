"""From serialized tf.Examples to Arrow batches, as TFDV and the gate read them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import tensorflow as tf

from tidegate.dataset import Column


def decode(batches: Iterable[list[bytes]], columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    """What tfx_bsl's `ExamplesToRecordBatchDecoder` gives, with an empty feature as missing.

    That decoder builds a protocol buffer of each record; TensorFlow's parser does not.
    """
    names = [column.name for column in columns]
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
            ragged_keys=names,
            ragged_value_types=[tf.float32 if c.type == "number" else tf.string for c in columns],
            ragged_split_types=[tf.int64] * len(columns),
        )
    no_gpu = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    # Not as a context manager: that would make it the thread's default session between yields.
    session = tf.compat.v1.Session(graph=graph, config=no_gpu)
    try:
        for batch in batches:
            feed = {records: np.array(batch, dtype=object)}
            values, offsets = session.run((parsed.ragged_values, parsed.ragged_row_splits), feed)
            yield pa.RecordBatch.from_arrays(list(map(_lists, values, offsets)), names)
    finally:
        session.close()


def _lists(values: npt.NDArray[Any], offsets: npt.NDArray[np.int64]) -> pa.LargeListArray:
    missing = np.append(offsets[1:] == offsets[:-1], False)
    stored = pa.large_binary() if values.dtype == object else pa.float32()
    return pa.LargeListArray.from_arrays(pa.array(offsets, mask=missing), pa.array(values, stored))
