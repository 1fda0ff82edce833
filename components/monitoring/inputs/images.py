"""Images, each proved sound and stored as the user gave it."""

import dataclasses
import functools
import hashlib
import os
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tidegate import threads
from tidegate.beam_jobs import Pipelines, run_each
from tidegate.columns.image import pictures
from tidegate.components.monitoring.inputs import Reading, Written
from tidegate.dataset import image_spills, shards
from tidegate.dataset.image_ingestion import Example, Role
from tidegate.dataset.image_tally import ImageCounts
from tidegate.errors import InputError
from tidegate.records import seen_rows
from tidegate.records.dataset import IMAGE_LABEL, NO_CLASS, Spread, pixels_folder, split_folder
from tidegate.records.manifest import Manifest
from tidegate.sources.images import folders, label_table
from tidegate.sources.images.classes import ClassNaming
from tidegate.sources.images.folders import ImageFiles, Item
from tidegate.targets import target_of
from tidegate.wording import count, some

_UNSORTED = ("unlabelled", "unlabeled", "unknown", "unsorted")


@dataclasses.dataclass(frozen=True)
class _Labelling:
    manifest: Manifest
    naming: ClassNaming | None = None
    """None for a table, whose labels are read as any table's are."""
    no_class: frozenset[str] = frozenset()
    """The subfolders whose names are no labels."""

    @classmethod
    def of_files(cls, source: ImageFiles, manifest: Manifest) -> "_Labelling":
        layout, folders = source.layout(), source.subfolders()
        naming = ClassNaming(layout.first_label if layout else 0, manifest.classes, "the model")
        strange = {name for name in folders if _named(naming, name) not in manifest.classes}
        if len(strange) < len(folders):  # Otherwise they are days, cameras or the like.
            strange = {name for name in strange if name.lower() in _UNSORTED}
        return cls(manifest, naming, frozenset(strange))

    def label(self, item: Item) -> str:
        if item.label is None or item.label in self.no_class or not self.manifest.classes:
            return NO_CLASS
        if self.naming is None:
            known = target_of(self.manifest).as_known(pa.array([item.label]), self.manifest)
            return str(known[0])
        try:
            return self.naming.of(item) or NO_CLASS
        except InputError:
            return str(item.label)


@dataclasses.dataclass
class _Piece:
    tally: ImageCounts
    labelled: Counter[str]
    spread: Spread | None


def write(reading: Reading, pipelines: Pipelines) -> Written:
    place, data = reading.settings.source, reading.settings.data
    if label_table.is_table(place, data):
        source: ImageFiles = label_table.to_score(place, data)
        labelling = _Labelling(reading.manifest)
    else:
        labelling = _Labelling.of_files(source := folders.find(place), reading.manifest)
    work, tally = (
        functools.partial(_write_piece, reading, labelling),
        ImageCounts.starting([source]),
    )
    parts = image_spills.pieces({"eval": source})
    pieces = list(run_each(pipelines(), "Read", work, parts, reading.examples))
    for piece in pieces:
        tally.add(piece.tally)
    tally.refuse_bad_images(data.max_bad_rows)
    fields = {
        "label": IMAGE_LABEL,
        "spread": Spread.joined(piece.spread for piece in pieces),
        "columns": image_spills.COLUMNS,
        "id_columns": (),
        "warnings": list(_warnings(source, labelling, tally)),
    }
    labelled = sum((piece.labelled for piece in pieces), Counter[str]())
    return Written(tally.counts["eval"].total(), labelled, fields)


def _named(naming: ClassNaming, folder: str) -> str:
    try:
        return naming.named(folder, folder)
    except InputError:
        return folder


def _write_piece(
    reading: Reading, labelling: _Labelling, piece: tuple[str, Role, ImageFiles]
) -> _Piece:
    name, tally, ids = f"{piece[0]}.tfrecord", ImageCounts(), bytearray()
    labelled, values = Counter[str](), []
    example = functools.partial(_example, labelling)
    with (
        shards.writer(os.path.join(split_folder(reading.examples, "eval"), name)) as without_pixels,
        shards.writer(os.path.join(pixels_folder(reading.examples, "eval"), name)) as with_pixels,
    ):
        for result in threads.in_order(example, piece[2].items(), lambda item: len(item.content)):
            tally.count(result)
            if not isinstance(result, Example):
                continue
            record, value = image_spills.record(result), result.features.get(IMAGE_LABEL)
            if result.label or value is not None:
                labelled[result.label] += 1
                values += [] if value is None else [value]
            else:
                del record.features.feature[IMAGE_LABEL]
            without_pixels.write(record.SerializeToString(deterministic=True))
            image_spills.add_pixels(record, result.picture.content)
            with_pixels.write(record.SerializeToString(deterministic=True))
            ids += result.digest[:8]
    seen_rows.write_ids(reading.examples, "eval", name, np.frombuffer(ids, "<u8"))
    return _Piece(tally, labelled, Spread.of(np.array(values)) if values else None)


def _example(labelling: _Labelling, item: Item) -> Example | str:
    """Or the sentence that says what is wrong with the image."""
    if item.problem:
        return f"{item.place}: {item.problem}."
    try:
        picture = pictures.for_serving(item.content)
    except pictures.BadImageError as error:
        return f"{item.place}: {error}."
    digest, cells = hashlib.sha256(item.content).digest(), {**item.for_gate, **item.features}
    return Example(digest, "eval", labelling.label(item), item.name, picture, cells)


def _warnings(source: ImageFiles, labelling: _Labelling, tally: ImageCounts) -> Iterator[str]:
    yield from source.notes
    if skipped := source.skipped:
        yield f"Skipped files that are not images: {len(skipped):,}, such as {skipped[0]}."
    if tally.bad:
        yield f"{count(len(tally.bad), 'bad image')} left out. The first: {tally.bad[0]}"
    if labelling.no_class:
        folders = some(sorted(labelling.no_class))
        yield f"The images in {folders} have no label, since the model has no such class."
