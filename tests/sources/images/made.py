"""Images, folders and shards for tests. Shards are written by TensorFlow, as users' are."""

import gzip
import io
import struct
import zlib

import numpy as np
import tensorflow as tf
from PIL import Image

FLAT = ("image", "label", "filename")
CONVERTER = ("image/encoded", "image/class/label", "image/filename")


def picture(seed=0, height=24, width=32):
    """Smooth, so that JPEG keeps it, and unlike itself when turned."""
    corners = np.random.default_rng(seed).integers(0, 256, (3, 3, 3), np.uint8)
    return Image.fromarray(corners).resize((width, height), Image.Resampling.BILINEAR)


def encode(image, kind="JPEG", orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return encoded.getvalue()


def pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"), int)


def png_claiming(width, height):
    """A sound header over pixel data that could never be decoded at that size."""
    png = encode(picture(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def folder(root, counts, first_seed=0, **size):
    """Distinct PNGs under `root/<class>/<seed>.png`. Lossless, so their hashes never move."""
    names = [name for name, count in counts.items() for _ in range(count)]
    for seed, name in enumerate(names, first_seed):
        put(root / name / f"{seed:04}.png", encode(picture(seed, **size), "PNG", compress_level=0))
    return root


def example(features):
    record = tf.train.Example()
    for key, value in features.items():
        feature = record.features.feature[key]
        lists = {bytes: feature.bytes_list, int: feature.int64_list, float: feature.float_list}
        lists[type(value)].value.append(value)
    return record.SerializeToString()


def records(labels, keys=FLAT, first_seed=0):
    for seed, label in enumerate(labels, first_seed):
        values = (encode(picture(seed), "PNG", compress_level=0), label, b"%04d.png" % seed)
        yield example(dict(zip(keys, values, strict=True)) | {"bbox_xmin": 0.5, "text": b"crane"})


def shard(path, serialized, gzipped=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in serialized:
            writer.write(record)
    return put(path, gzip.compress(path.read_bytes())) if gzipped else path
