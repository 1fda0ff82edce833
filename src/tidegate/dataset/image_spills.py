"""An external shuffle of images into shards, in bounded memory.

Pixels never pass through Beam, whose local runner keeps a shuffle in memory. Two jobs sort the
images by the hash of their content instead, through files:

1. Deal: each part of the input is decoded and partitioned into buckets by that hash.
2. Sort: each bucket is put in order of the hash and written out as shards.

A table's spill files would double the disk use, since all are kept until the last shard is written.
"""

import contextlib
import dataclasses
import itertools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from tidegate import files
from tidegate.columns import pictures
from tidegate.dataset import shards
from tidegate.dataset.image_ingestion import Copies, ImageIngestion, ImageTally
from tidegate.records import seen_rows
from tidegate.records.dataset import SPLITS, Split
from tidegate.sources.images.folders import ImageFiles
from tidegate.sources.images.rows import ImageEntry, ImagePart

_IMAGES_PER_SHARD = 1024
# A worker keeps one bucket on its disk while it sorts, and has a file open for each as it deals.
_BUCKET_BYTES, _MAX_BUCKETS = 512 << 20, 256

# The entry, the serialized example without its pixels, and the encoded image.
_Dealt = tuple[ImageEntry, bytes, bytes]


def buckets_for(sources: Iterable[ImageFiles]) -> int:
    size = sum(source.estimated_bytes() for source in sources)
    return min(size // _BUCKET_BYTES + 1, _MAX_BUCKETS)


@dataclasses.dataclass(frozen=True)
class Shuffle:
    ingestion: ImageIngestion
    examples: str
    scratch: str
    buckets: int

    def deal(self, part: ImagePart) -> ImageTally:
        tally = ImageTally()
        with contextlib.ExitStack() as stack:
            buckets = [
                stack.enter_context(shards.writer(os.path.join(self._folder(number), part.name)))
                for number in range(self.buckets)
            ]
            for rows in tally.count(part.rows()):
                records = shards.without_pixels(rows.stored())
                for (_, entry, picture), record in zip(rows.images, records, strict=True):
                    bucket = int.from_bytes(entry.digest[:4], "big") * self.buckets >> 32
                    buckets[bucket].write(pickle.dumps((entry, record, picture.content)))
        return tally

    def sort(self, bucket: int) -> Copies:
        folder = self._folder(bucket)
        # The system's temporary folder may be in memory.
        with tempfile.TemporaryFile(dir=None if files.is_remote(folder) else self.scratch) as disk:
            held = _Spool(disk, files.walk(folder))
            for split in SPLITS:
                drawn_from = "eval" if split == "train" and self.ingestion.eval_stands_in else split
                self._write(split, bucket, held.in_order(drawn_from))
        return Copies.among(held.entries())

    def free(self, bucket: int) -> None:
        """Deletes a sorted bucket, so that the images are never on disk twice."""
        files.remove(self._folder(bucket))

    def _folder(self, bucket: int) -> str:
        return os.path.join(self.scratch, "buckets", str(bucket))

    def _write(self, split: Split, bucket: int, images: Iterable[_Dealt]) -> None:
        shrink = self.ingestion.data.shrink
        numbered = itertools.groupby(enumerate(images), lambda each: each[0] // _IMAGES_PER_SHARD)
        for number, group in numbered:
            name, ids = f"part-{bucket:03}-{number:05}.tfrecord", bytearray()
            with shards.ShardWriter(self.examples, split, name, has_images=True) as shard:
                for _, (entry, record, content) in group:
                    ids += entry.digest[:8]
                    if split != entry.split:  # An eval image stands in for training data.
                        content = pictures.for_training(content, shrink).content
                    shard.write_image(record, content)
            if self.ingestion.trains:
                seen_rows.write_ids(self.examples, split, name, np.frombuffer(ids, "<u8"))


class _Spool:
    """A bucket's images: the pixels on disk, and the rest in memory to be sorted."""

    def __init__(self, disk: IO[bytes], parts: list[str]) -> None:
        self._disk = disk
        self._index: list[tuple[ImageEntry, bytes, int, int]] = []
        for part in parts:
            for dealt in itertools.chain.from_iterable(shards.read(part, max_bytes=1 << 20)):
                entry, record, content = pickle.loads(dealt)
                self._index.append((entry, record, disk.tell(), len(content)))
                disk.write(content)
        self._index.sort(key=lambda held: held[0])

    def entries(self) -> Iterator[ImageEntry]:
        return (entry for entry, *_ in self._index)

    def in_order(self, split: Split) -> Iterator[_Dealt]:
        for entry, record, offset, size in self._index:
            if entry.split == split:
                self._disk.seek(offset)
                yield entry, record, self._disk.read(size)
