"""Images, each proved sound and stored as the user gave it."""

import dataclasses
import functools
import hashlib
import os
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tidegate.components.examples import shards
from tidegate.components.images import ingest, pictures, sources
from tidegate.components.images.classes import ClassNaming
from tidegate.components.images.reading import Example, Role
from tidegate.components.images.sources import ImageFiles, Item
from tidegate.components.images.tally import ImageCounts
from tidegate.components.monitoring.inputs import Reading, Written
from tidegate.components.parallel import threads
from tidegate.components.parallel.beam_jobs import Pipelines, run_each
from tidegate.errors import InputError
from tidegate.records import seen_rows
from tidegate.records.dataset import IMAGE_LABEL, NO_CLASS, pixels_folder, split_folder
from tidegate.wording import count, some

_UNSORTED = ("unlabelled", "unlabeled", "unknown", "unsorted")


@dataclasses.dataclass(frozen=True)
class _Labelling:
    naming: ClassNaming
    no_class: frozenset[str]
    """The subfolders whose names are no labels."""

    @classmethod
    def of(cls, source: ImageFiles, classes: tuple[str, ...]) -> "_Labelling":
        layout, folders = source.layout(), source.subfolders()
        naming = ClassNaming(layout.first_label if layout else 0, classes, "the model")
        strange = {name for name in folders if _named(naming, name) not in classes}
        if len(strange) < len(folders):  # Otherwise they are days, cameras or the like.
            strange = {name for name in strange if name.lower() in _UNSORTED}
        return cls(naming, frozenset(strange))

    def label(self, item: Item) -> str:
        if item.label is None or item.label in self.no_class:
            return NO_CLASS
        try:
            return self.naming.of(item) or NO_CLASS
        except InputError:
            return str(item.label)


def write(reading: Reading, pipelines: Pipelines) -> Written:
    source = sources.find(reading.settings.source)
    labelling = _Labelling.of(source, reading.manifest.classes)
    work, tally = functools.partial(_write_piece, reading, labelling), ImageCounts()
    pieces = ingest.pieces({"eval": source})
    for counts in run_each(pipelines(), "Read", work, pieces, reading.examples):
        tally.add(counts)
    tally.refuse_bad_images(reading.settings.data.max_bad_rows)
    found = Counter(tally.counts["eval"])
    rows = found.total()
    del found[NO_CLASS]
    fields = {
        "label": IMAGE_LABEL,
        "columns": ingest.COLUMNS,
        "id_columns": (),
        "warnings": list(_warnings(source, labelling, tally)),
    }
    return Written(rows, found, fields)


def _named(naming: ClassNaming, folder: str) -> str:
    try:
        return naming.named(folder, folder)
    except InputError:
        return folder


def _write_piece(
    reading: Reading, labelling: _Labelling, piece: tuple[str, Role, ImageFiles]
) -> ImageCounts:
    def example(item: Item) -> Example | str:
        try:
            picture = pictures.for_serving(item.content)
        except pictures.BadImageError as error:
            return f"{item.place}: {error}."
        digest = hashlib.sha256(item.content).digest()
        return Example(digest, "eval", labelling.label(item), item.name, picture)

    name, tally, ids = f"{piece[0]}.tfrecord", ImageCounts(), bytearray()
    with (
        shards.writer(os.path.join(split_folder(reading.examples, "eval"), name)) as without_pixels,
        shards.writer(os.path.join(pixels_folder(reading.examples, "eval"), name)) as with_pixels,
    ):
        for result in threads.in_order(example, piece[2].items(), lambda item: len(item.content)):
            tally.count(result)
            if isinstance(result, Example):
                record = ingest.record(result)
                without_pixels.write(record.SerializeToString(deterministic=True))
                ingest.add_pixels(record, result.picture.content)
                with_pixels.write(record.SerializeToString(deterministic=True))
                ids += result.digest[:8]
    seen_rows.write_ids(reading.examples, "eval", name, np.frombuffer(ids, "<u8"))
    return tally


def _warnings(source: ImageFiles, labelling: _Labelling, tally: ImageCounts) -> Iterator[str]:
    if skipped := source.skipped:
        yield f"Skipped files that are not images: {len(skipped):,}, such as {skipped[0]}."
    if tally.bad:
        yield f"{count(len(tally.bad), 'bad image')} left out. The first: {tally.bad[0]}"
    if labelling.no_class:
        folders = some(sorted(labelling.no_class))
        yield f"The images in {folders} have no label, since the model has no such class."
