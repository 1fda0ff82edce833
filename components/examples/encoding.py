"""Arrow columns as serialized tf.Examples, without a protocol buffer for each row.

A serialized feature is its value behind a prefix that depends only on the column's name and the
value's length. So the library writes one prefix for each length, and Arrow joins the rest.
tfx_bsl's encoder gives the same examples, several times more slowly.
"""

import functools
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.wrappers_pb2 import BytesValue
from tensorflow.core.example.feature_pb2 import Feature, Features

_MISSING = -1


def encode(batch: pa.RecordBatch) -> list[bytes]:
    """Numbers become one float, text one string, and a null a feature of no kind.

    Transform gives such a feature its default, which it would not give to an empty list.
    """
    parts: list[pa.Array] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        is_number = pa.types.is_floating(column.type)
        values = _packed(column) if is_number else column.cast(pa.large_binary())
        parts += [_prefixes(values, functools.partial(_feature_prefix, name, is_number)), values]
    features = _joined(*parts)
    examples: list[bytes] = _joined(_prefixes(features, _example_prefix), features).to_pylist()
    return examples


def _packed(numbers: pa.Array) -> pa.Array:
    return numbers.cast(pa.float32(), safe=False).view(pa.binary(4)).cast(pa.large_binary())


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
