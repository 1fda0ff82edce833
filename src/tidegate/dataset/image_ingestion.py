"""Labelled images, and how they are to be read: the class and the split of each."""

import dataclasses
import os
from collections import Counter

import numpy as np
import pyarrow as pa

from tidegate import wording
from tidegate.columns.image import pictures
from tidegate.config import Data
from tidegate.dataset import splits
from tidegate.dataset.ingestion import TableIngestion
from tidegate.dataset.splits import Cut, Quantiles
from tidegate.errors import InputError
from tidegate.records.dataset import Split
from tidegate.sources.images import classes, folders, label_table
from tidegate.sources.images.folders import ImageFiles, Item
from tidegate.sources.images.label_table import ListedImages
from tidegate.sources.images.rows import ImageReader
from tidegate.sources.reader import FileRole
from tidegate.targets import TARGETS
from tidegate.targets.classification import labels

# How many classes weights that are exported as they are have, unless `model.classes` says.
_PRETRAINED_CLASSES = 1000


@dataclasses.dataclass(frozen=True)
class ImageIngestion(ImageReader):
    """What all workers must agree on."""

    data: Data
    classes: classes.ClassNaming
    trains: bool
    """False when pretrained weights are only evaluated, so that nothing need be held out."""

    @property
    def eval_stands_in(self) -> bool:
        """Whether the eval images are also the train split, for the steps that read one."""
        return not self.trains and self.data.eval is None

    def label(self, item: Item) -> str:
        if (label := self.classes.of(item)) is None:
            raise pictures.BadImageError("the image is in no class's subfolder")
        return label

    def split(self, item: Item, digest: bytes, role: FileRole) -> Split:
        if role == "eval" or self.eval_stands_in:
            return "eval"
        if not self.trains:
            return "train"
        return item.split or splits.of_image(digest, self.data)

    def picture(self, content: bytes, split: Split) -> pictures.Picture:
        if split == "eval":
            return pictures.for_serving(content)
        return pictures.for_training(content, self.data.shrink)


def prepare(
    data: Data, declared: int | str | None, trains: bool
) -> tuple[ImageIngestion, dict[FileRole, ImageFiles], list[str]]:
    """Finds the sources and warnings about them, and refuses what their names show to be wrong."""
    declared = declared or (None if trains else _PRETRAINED_CLASSES)
    found = _sources(data, declared)
    layouts = [source.layout() for source in found.values()]
    firsts = [layout.first_label for layout in layouts if layout]
    places = {
        name: source.folder if data.image else os.path.join(source.folder, name)
        for source in found.values()
        for name in source.subfolders()
    }
    naming = classes.declare(declared, firsts[0] if firsts else 0, places)
    for name, place in places.items():
        naming.named(name, place)

    warnings = [
        f"Files in data.{role} that hold no images were left out: {len(source.skipped):,}, "
        f"such as {source.skipped[0]}."
        for role, source in found.items()
        if source.skipped
    ]
    warnings += dict.fromkeys(note for source in found.values() for note in source.notes)
    if not data.image and len(alike := folders.like_subfolders(found["train"])) > 1:
        warnings.append(
            f"The classes {wording.some(alike)} hold the same subfolders, so they may be splits. "
            "If they are, name one as data.train and another as data.eval."
        )
    if len(set(firsts)) > 1:
        warnings.append(
            f"The layout of data.train counts classes from {firsts[0]} and that of data.eval "
            f"from {firsts[1]}, so eval's label {firsts[1]} is read as {firsts[0]}, and so on."
        )
    if data.image and data.positive and not declared:
        # As in any table, "Yes" finds "yes".
        spelt = labels.positive(data.positive, found["train"].subfolders())
        data = data.model_copy(update={"positive": spelt})
    return ImageIngestion(data, naming, trains), found, warnings


def _sources(data: Data, declared: int | str | None) -> dict[FileRole, ImageFiles]:
    if not TARGETS[data.task].has_classes and (declared or not data.image):
        raise InputError(
            f"data.task is {data.task}, so each image needs a number and there are no classes.\n"
            "List the files and their numbers in a table, name its columns in data.image and "
            "data.label, and leave out model.classes and `train.epochs: 0`."
        )
    if data.image:
        return dict(listed(data))
    return {role: folders.labelled(place) for role, place in _places(data).items()}


def _places(data: Data) -> dict[FileRole, str]:
    return {"train": data.sources[0], **({"eval": data.eval} if data.eval else {})}


def listed(data: Data) -> dict[FileRole, ListedImages]:
    """Images that tables name. Their labels, dates and groups are read as any table's are."""
    if data.label is None:
        raise InputError("data.label is missing. Name the column to predict.")
    ingestion = TableIngestion.settle(data.model_copy(update={"window": None}), ())
    found = {
        role: label_table.read(place, data, ingestion.request(role))
        for role, place in _places(data).items()
    }
    target = ingestion.target
    spelt = {
        role: Counter(target.spellings(each.labels).to_pylist()) for role, each in found.items()
    }
    class_of = labels.classes(spelt["train"], spelt.get("eval", ()))
    found = {role: each.with_classes(class_of) for role, each in found.items()}
    train = found["train"]
    counts, spread = train.subfolders(), target.spread(train.labels)
    target.refuse_unlearnable(f"{data.place}, column {wording.quote(data.label)}", counts, spread)
    notes = (*train.notes, *labels.merge_notes(class_of), *target.notes(data, counts, spread))
    train = dataclasses.replace(train, notes=notes)
    if ingestion.split_by is not None:
        train = _by_date(train) if ingestion.cuts_by_date else _by_group(train)
    return {**found, "train": train}


def _by_group(images: ListedImages) -> ListedImages:
    """An image of no group is split by its content, as in a folder."""
    positions = splits.of_groups(images.split_by)
    assigned, alone = Cut.by_share(images.data).assign(positions), np.isnan(positions)
    return images.with_splits(pa.array(assigned, mask=alone), pa.array(positions, mask=alone))


def _by_date(images: ListedImages) -> ListedImages:
    positions = splits.of_dates(images.split_by)
    assigned = Cut.by_rank(images.data, Quantiles.of(positions)).assign(positions)
    span = splits.date_span(images.data.split_by or "", positions)
    return dataclasses.replace(images.with_splits(pa.array(assigned)), dates=span)
