"""ExampleGen for images: prove each one sound, and shuffle them all without holding them.

Pixels never pass through Beam, whose local runner keeps a shuffle in memory. Two pipelines
sort the images by the hash of their content instead, through files:

1. Deal: each piece of the input is decoded and dealt into buckets by that hash.
2. Sort: each bucket is put in order of the hash and written out as shards.
"""

import contextlib
import dataclasses
import functools
import itertools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import tensorflow as tf

from tidegate import files
from tidegate.beam_jobs import Pipelines, run_each
from tidegate.columns.image import pictures
from tidegate.config import Data
from tidegate.config.data import TableData
from tidegate.dataset import image_ingestion, shards
from tidegate.dataset.image_ingestion import Example, Reader, Role
from tidegate.dataset.image_tally import Copies, ImageCounts
from tidegate.dataset.writing import ExampleSettings
from tidegate.records import seen_rows
from tidegate.records.dataset import (
    IMAGE,
    IMAGE_FILE,
    IMAGE_LABEL,
    IMAGE_SHAPE,
    SPLITS,
    Column,
    Dataset,
    Split,
    Spread,
    pixels_folder,
    split_folder,
)
from tidegate.sources.images import label_table
from tidegate.sources.images.folders import ImageFiles

SET_ASIDE = "set_aside.txt"
COLUMNS = (
    Column(name="height", type="number"),
    Column(name="width", type="number"),
    Column(name="format", type="category"),
)

_FILES_PER_PIECE = 2048
_IMAGES_PER_SHARD = 1024
# A worker keeps one bucket on its disk while it sorts, and has a file open for each as it deals.
_BUCKET_BYTES, _MAX_BUCKETS = 512 << 20, 256


@dataclasses.dataclass(frozen=True)
class _Ingestion:
    reader: Reader
    examples: str
    buckets: int

    def scratch(self, *names: object) -> str:
        return os.path.join(self.examples, "scratch", *map(str, names))

    def bucket(self, number: int) -> str:
        return self.scratch("buckets", number)

    def free(self, number: int) -> None:
        """Once a bucket is sorted, so that the images are never on disk twice over."""
        files.remove(self.bucket(number))


def write_examples(settings: ExampleSettings, examples: str, pipelines: Pipelines) -> Dataset:
    classes = settings.classes or (
        None if settings.validation else image_ingestion.PRETRAINED_CLASSES
    )
    return ingest(settings.data, classes, settings.validation, examples, pipelines)


def ingest(
    data: Data,
    classes: int | str | None,
    validation: bool,
    examples: str,
    pipelines: Pipelines,
) -> Dataset:
    """Writes the splits under `examples`. Without `validation`, nothing will be trained."""
    reader, sources, warnings = image_ingestion.prepare(data, classes, trains=validation)
    size = sum(source.estimated_bytes() for source in sources.values())
    job = _Ingestion(reader, examples, buckets=min(size // _BUCKET_BYTES + 1, _MAX_BUCKETS))
    tally, copies = ImageCounts.starting(sources.values()), Copies()
    try:
        deal, sort = functools.partial(_deal, job), functools.partial(_sort, job)
        for dealt in run_each(pipelines(), "Deal", deal, pieces(sources), job.scratch()):
            tally.add(dealt)
        tally.refuse_bad_images(data.max_bad_rows)
        tally.refuse_unusable_splits(reader)
        buckets = range(job.buckets)
        for found in run_each(
            pipelines(), "Sort", sort, buckets, job.scratch(), when_done=job.free
        ):
            copies.add(found)
    finally:
        files.remove(job.scratch())

    warnings += [*tally.class_warnings(reader), *copies.warnings(reader), *tally.warnings()]
    if tally.bad:
        listing = os.path.join(examples, SET_ASIDE)
        files.write(listing, "".join(f"{line}\n" for line in tally.bad))
        warnings.append(f"The images set aside are listed in {listing}.")
    return _describe(reader, sources["train"], tally, warnings)


def pieces(sources: dict[Role, ImageFiles]) -> Iterator[tuple[str, Role, ImageFiles]]:
    for role, source in sources.items():
        step = 1 if source.sharded else _FILES_PER_PIECE
        for start in range(0, len(source.paths), step):
            yield f"{role}-{start}", role, source.part(slice(start, start + step))


def _deal(job: _Ingestion, piece: tuple[str, Role, ImageFiles]) -> ImageCounts:
    (name, role, source), tally = piece, ImageCounts()
    with contextlib.ExitStack() as stack:
        buckets = [
            stack.enter_context(shards.writer(os.path.join(job.bucket(number), name)))
            for number in range(job.buckets)
        ]
        for result in job.reader.read(source.items(), role):
            tally.count(result)
            if isinstance(result, Example):
                bucket = int.from_bytes(result.digest[:4], "big") * job.buckets >> 32
                buckets[bucket].write(pickle.dumps(result))
    return tally


def _sort(job: _Ingestion, bucket: int) -> Copies:
    folder = job.bucket(bucket)
    local = not files.is_remote(folder)
    # The system's temporary folder may be in memory.
    with tempfile.TemporaryFile(dir=job.scratch() if local else None) as disk:
        held = _Spool(disk, files.walk(folder))
        for split in SPLITS:
            drawn_from = "eval" if split == "train" and job.reader.eval_stands_in else split
            _write(job, split, bucket, held.in_order(drawn_from))
    copies = Copies()
    copies.note(held.outlines())
    return copies


class _Spool:
    """A bucket's examples: the pixels on disk, and the rest in memory to be sorted."""

    def __init__(self, disk: IO[bytes], parts: list[str]) -> None:
        self._disk = disk
        self._index: list[tuple[Example, int, int]] = []
        for part in parts:
            for record in itertools.chain.from_iterable(shards.read(part, max_bytes=1 << 20)):
                example = pickle.loads(record)
                content = example.picture.content
                self._index.append((example.outline(), disk.tell(), len(content)))
                disk.write(content)
        self._index.sort(key=lambda entry: (entry[0].digest, entry[0].label, entry[0].name))

    def outlines(self) -> Iterator[Example]:
        return (outline for outline, _, _ in self._index)

    def in_order(self, split: Split) -> Iterator[tuple[Example, bytes]]:
        for outline, offset, size in self._index:
            if outline.split == split:
                self._disk.seek(offset)
                yield outline, self._disk.read(size)


def _write(
    job: _Ingestion, split: Split, bucket: int, images: Iterable[tuple[Example, bytes]]
) -> None:
    for shard, group in itertools.groupby(enumerate(images), lambda n: n[0] // _IMAGES_PER_SHARD):
        name, ids = f"part-{bucket:03}-{shard:05}.tfrecord", bytearray()
        with (
            shards.writer(os.path.join(split_folder(job.examples, split), name)) as without_pixels,
            shards.writer(os.path.join(pixels_folder(job.examples, split), name)) as with_pixels,
        ):
            for _, (example, content) in group:
                stored = record(example)
                ids += example.digest[:8]
                without_pixels.write(stored.SerializeToString(deterministic=True))
                if split == "train" and job.reader.eval_stands_in:
                    content = pictures.for_training(content, job.reader.data.shrink).content
                add_pixels(stored, content)
                with_pixels.write(stored.SerializeToString(deterministic=True))
        if job.reader.trains:
            seen_rows.write_ids(job.examples, split, name, np.frombuffer(ids, "<u8"))


def add_pixels(record: tf.train.Example, content: bytes) -> None:
    record.features.feature[IMAGE].bytes_list.value.append(content)
    record.features.feature[IMAGE_SHAPE].int64_list.value.extend(pictures.shape(content))


def record(example: Example) -> tf.train.Example:
    stored = tf.train.Example()
    feature = stored.features.feature
    feature[IMAGE_LABEL].bytes_list.value.append(example.label.encode())
    feature[IMAGE_FILE].bytes_list.value.append(example.name.encode())
    feature["format"].bytes_list.value.append(example.picture.format.encode())
    feature["height"].float_list.value.append(example.picture.height)
    feature["width"].float_list.value.append(example.picture.width)
    for name, value in example.features.items():
        # The two kinds of list share one field, so a numeric label takes the place of the class.
        if isinstance(value, str):
            feature[name].bytes_list.value.append(value.encode())
        else:
            feature[name].float_list.value.append(value)
    return stored


def _describe(
    reader: Reader, train: ImageFiles, tally: ImageCounts, warnings: list[str]
) -> Dataset:
    counts = {split: dict(sorted(tally.counts[split].items())) for split in SPLITS}
    if reader.eval_stands_in:
        counts["train"] = counts["eval"]
    given = tally.given_for_training(reader)
    classes = reader.classes.declared
    if classes is None and given.keys() - counts["train"].keys():
        # Transform's vocabulary would lack a class whose images were all held out.
        classes = tuple(sorted(given, key=lambda name: (len(name) * name.isdigit(), name)))
    names = sorted(classes or given, reverse=True)
    rarer = min(names, key=given.__getitem__) if len(names) == 2 else None
    # Without a table, its settings are ignored.
    table = reader.data if reader.data.image else TableData()
    return Dataset(
        kind="images",
        task=reader.data.task,
        key=table.key,
        weight=table.weight and label_table.WEIGHT,
        spread=Spread.of(np.sort(tally.label_values)) if tally.label_values else None,
        dates=train.dates,
        grouped=bool(table.split_by) and not train.dates,
        label=IMAGE_LABEL,
        columns=COLUMNS,
        counts=counts,
        classes=classes,
        positive=reader.data.positive or rarer,
        warnings=tuple(warnings),
        id_columns=() if reader.trains else None,
    )
