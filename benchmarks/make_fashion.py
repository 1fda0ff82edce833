"""Writes the shards in data/fashion from Fashion-MNIST's 10,000 test images.

apt-get download dataset-fashion-mnist && dpkg -x dataset-fashion-mnist_*.deb unpacked
python benchmarks/make_fashion.py unpacked/usr/share/datasets/fashion-mnist data/fashion
"""

import argparse
import gzip
import io
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

SHARDS = {"train": range(8000), "eval": range(8000, 10000)}


def idx(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def record(pixels: np.ndarray, label: int, number: int) -> bytes:
    png = io.BytesIO()
    # Left uncompressed, the images are compressed together by the shard's gzip, and better.
    Image.fromarray(pixels).save(png, "PNG", compress_level=0)
    example = tf.train.Example()
    feature = example.features.feature
    feature["image"].bytes_list.value.append(png.getvalue())
    feature["label"].int64_list.value.append(label)
    feature["filename"].bytes_list.value.append(f"{number:04}.png".encode())
    return example.SerializeToString(deterministic=True)


def write(path: Path, records: Iterable[bytes]) -> None:
    with tempfile.NamedTemporaryFile() as plain:
        with tf.io.TFRecordWriter(plain.name) as shard:
            for serialized in records:
                shard.write(serialized)
        path.write_bytes(gzip.compress(Path(plain.name).read_bytes(), mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="the folder with the t10k-*-ubyte.gz files")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    images = idx(arguments.source / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = idx(arguments.source / "t10k-labels-idx1-ubyte.gz", 8)
    for split, numbers in SHARDS.items():
        records = (record(images[n], int(labels[n]), n) for n in numbers)
        write(arguments.out / f"{split}-00000-of-00001.tfrecord.gz", records)


if __name__ == "__main__":
    main()
