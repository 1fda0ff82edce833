"""TFRecord shards, read and written whole by one worker.

Beam's own TFRecord source and sink handle each record in Python, which costs more than the
work that the steps do with them.
"""

import os
from collections.abc import Iterable, Iterator

import tensorflow as tf

from tidegate import files


def read(path: str, max_records: int = 8192, max_bytes: int = 32 << 20) -> Iterator[list[bytes]]:
    """A shard's records, in batches that are bounded in number and in size.

    They are large because each column of a batch has a fixed cost, and a table may have hundreds.
    """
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
