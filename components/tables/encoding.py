"""Arrow columns as serialized tf.Examples, without a protocol buffer for each row.

A serialized feature is its value behind a prefix that depends only on the column's name and the
value's length. So the library writes one prefix for each length, and Arrow joins the rest.
tfx_bsl's encoder gives the same examples, several times more slowly.
"""

import functools
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from tensorflow.core.example.feature_pb2 import Feature, Features


def encode(batch: pa.RecordBatch) -> list[bytes]:
    """Numbers become one float, text one string, and a null a feature of no kind.

    Transform gives such a feature its default, which it would not give to an empty list.
    """
    pairs = zip(batch.schema.names, batch.columns, strict=True)
    features = pc.binary_join_element_wise(*(_feature(*pair) for pair in pairs), _binary(b""))
    examples: list[bytes] = _prefixed(features, _example_prefix).to_pylist()
    return examples


def _feature(name: str, column: pa.Array) -> pa.Array:
    if is_number := pa.types.is_floating(column.type):
        floats = column.to_numpy(zero_copy_only=False).astype("<f4")
        packed = pa.Array.from_buffers(pa.binary(4), len(floats), [None, pa.py_buffer(floats)])
        values = packed.cast(pa.large_binary())
    else:
        values = column.cast(pa.large_binary()).fill_null(_binary(b""))
    present = _prefixed(values, functools.partial(_feature_prefix, name, is_number))
    missing = _binary(Features(feature={name: Feature()}).SerializeToString())
    return pc.if_else(column.is_valid(), present, missing) if column.null_count else present


def _prefixed(values: pa.Array, prefix: Callable[[int], bytes]) -> pa.Array:
    lengths = pc.binary_length(values).dictionary_encode()
    prefixes = pa.array(map(prefix, lengths.dictionary.to_pylist()), pa.large_binary())
    return pc.binary_join_element_wise(prefixes.take(lengths.indices), values, _binary(b""))


def _feature_prefix(name: str, is_number: bool, length: int) -> bytes:
    features = Features()
    if is_number:
        features.feature[name].float_list.value.append(0)
    else:
        features.feature[name].bytes_list.value.append(bytes(length))
    serialized: bytes = features.SerializeToString()
    return serialized[: len(serialized) - length]


def _example_prefix(length: int) -> bytes:
    """Field 1 of `Example`, and its length as a varint."""
    prefix = bytearray(b"\x0a")
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length])


def _binary(value: bytes) -> pa.Scalar:
    return pa.scalar(value, pa.large_binary())
