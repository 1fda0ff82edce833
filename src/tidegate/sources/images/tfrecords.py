"""Users' TFRecord files, read without TensorFlow so that `init` and `check` start at once.

Its reader, and even its tf.Example class, take seconds to import, and so does Beam's. The
`tfrecord` package does not verify checksums, and so would silently accept a damaged shard.
"""

import gzip
import itertools
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from tidegate import files
from tidegate.errors import InputError

Features = dict[str, bytes | int | None]
"""The first value of each feature of a tf.Example. None if it is a float or there is none."""

_HEADER = 12  # A record's length, and the checksum of that length.

# The part of tf.Example that is read here. A map is a list of pairs on the wire.
_SCHEMA = """
name: "example.proto"
message_type {
  name: "Bytes"
  field { number: 1 name: "value" type: TYPE_BYTES label: LABEL_REPEATED }
}
message_type {
  name: "Integers"
  field { number: 1 name: "value" type: TYPE_INT64 label: LABEL_REPEATED }
}
message_type {
  name: "Feature"
  field { number: 1 name: "bytes_list" type_name: ".Bytes" }
  field { number: 3 name: "int64_list" type_name: ".Integers" }
}
message_type {
  name: "Pair"
  field { number: 1 name: "key" type: TYPE_BYTES }
  field { number: 2 name: "feature" type_name: ".Feature" }
}
message_type {
  name: "Features"
  field { number: 1 name: "pairs" type_name: ".Pair" label: LABEL_REPEATED }
}
message_type {
  name: "Example"
  field { number: 1 name: "features" type_name: ".Features" }
}
"""


def _example_class() -> Any:
    # A pool of its own cannot clash with TensorFlow's descriptors.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.MessageFactory(pool).GetPrototype(pool.FindMessageTypeByName("Example"))


_Example = _example_class()


def is_shard(path: str) -> bool:
    """Whether a file begins as TFRecords do, gzipped or not."""
    try:
        with files.open_read(path) as stored:
            return _is_header(_decompressed(stored).read(_HEADER))
    except (OSError, EOFError, zlib.error):
        return False


def read(path: str) -> Iterator[tuple[int, Features]]:
    """Each tf.Example of a shard with its number, counted from 1."""
    number = 1
    try:
        with files.open_read(path) as stored:
            stream = _decompressed(stored)
            for number in itertools.count(1):
                if (record := _next_record(stream)) is None:
                    return
                yield number, _parse(record)
    except EOFError:
        problem = "the shard is cut short here.\nCopy or write it again."
    except (_ChecksumError, gzip.BadGzipFile, zlib.error):
        problem = "the shard is damaged: a checksum fails.\nCopy or write it again."
    except DecodeError:
        problem = "this is not a tf.Example.\nWrite each image and its label as one."
    except OSError as error:
        problem = f"the shard cannot be read: {error.strerror or error}."
    raise InputError(f"{path}, record {number}: {problem}")


class _ChecksumError(Exception):
    pass


def _decompressed(stored: BinaryIO) -> BinaryIO:
    head = stored.read(_HEADER)
    stored.seek(0)
    # A plain shard whose first record has 35,615 bytes also begins with gzip's signature.
    if head.startswith(b"\x1f\x8b") and not _is_header(head):
        return cast(BinaryIO, gzip.GzipFile(fileobj=stored, mode="rb"))
    return stored


def _next_record(stream: BinaryIO) -> bytes | None:
    header = stream.read(_HEADER)
    if not header:
        return None
    if len(header) < _HEADER:
        raise EOFError
    if not _is_header(header):
        raise _ChecksumError
    record = stream.read(int.from_bytes(header[:8], "little"))
    footer = stream.read(4)
    if len(footer) < 4:
        raise EOFError
    if footer != _checksum(record):
        raise _ChecksumError
    return record


def _is_header(header: bytes) -> bool:
    return header[8:] == _checksum(header[:8])


def _checksum(content: bytes) -> bytes:
    """CRC-32C, masked as the TFRecord format prescribes."""
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _parse(record: bytes) -> Features:
    features: Features = {}
    for pair in _Example.FromString(record).features.pairs:
        values = pair.feature.bytes_list.value or pair.feature.int64_list.value
        features[pair.key.decode(errors="replace")] = values[0] if values else None
    return features
