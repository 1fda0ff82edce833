"""Finds labelled images, gives each a class and a split, and checks the resulting counts."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
from typing_extensions import Self

from tidegate import wording
from tidegate.columns import pictures
from tidegate.config import Data
from tidegate.dataset import splits
from tidegate.dataset.ingestion import TableIngestion
from tidegate.dataset.splits import Cut, Quantiles
from tidegate.dataset.tally import Tally
from tidegate.dataset.wild_labels import Extremes
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import IMAGE_LABEL, NO_CLASS, SPLITS, Split
from tidegate.sources.images import classes, folders, label_table
from tidegate.sources.images.classes import ClassNaming
from tidegate.sources.images.folders import ImageFiles, Item
from tidegate.sources.images.label_table import ListedImages
from tidegate.sources.images.rows import ImageEntry, ImageReader, ImageRows
from tidegate.sources.reader import FileRole
from tidegate.targets import TARGETS
from tidegate.targets.classification import labels

# The number of classes of pretrained weights that are exported untrained, by default.
_PRETRAINED_CLASSES = 1000


@dataclasses.dataclass(frozen=True)
class ImageIngestion(ImageReader):
    """How images are labelled, split and re-encoded. All workers share it."""

    data: Data
    classes: ClassNaming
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
    """Also returns the sources and warnings. Raises the errors that need no image to be decoded."""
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
        spellings = labels.positive(data.positive, found["train"].subfolders())
        data = data.model_copy(update={"positive": spellings})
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
    """Images that are listed in tables. Labels, dates and groups are parsed as in any table."""
    if data.label is None:
        raise InputError("data.label is missing. Name the column to predict.")
    ingestion = TableIngestion.prepare(data.model_copy(update={"window": None}), ())
    found = {
        role: label_table.read(place, data, ingestion.request(role))
        for role, place in _places(data).items()
    }
    target = ingestion.target
    spellings = {
        role: Counter(target.spellings(each.labels).to_pylist()) for role, each in found.items()
    }
    class_of = labels.classes(spellings["train"], spellings.get("eval", ()))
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


@dataclasses.dataclass
class ImageTally(Tally):
    by_split: dict[Split, Counter[str]] = dataclasses.field(
        default_factory=lambda: {split: Counter() for split in SPLITS}
    )
    converted: Counter[str] = dataclasses.field(default_factory=Counter)
    """By format, the images that an exported model could not read as they were."""
    flat: list[str] = dataclasses.field(default_factory=list)
    """The names of the images that are all one colour."""
    trained_values: list[float] = dataclasses.field(default_factory=list)
    """The labels of a regression's training split."""

    @classmethod
    def starting(cls, sources: Iterable[ImageFiles]) -> Self:
        return cls(bad=[row for source in sources for row in source.bad])

    def count(self, read: Iterable[ImageRows]) -> Iterator[ImageRows]:
        """Reads on past any number of bad images, so that one message can name them all."""
        for rows in self.good_rows(read):
            given = rows.typed[IMAGE_LABEL].to_pylist()
            if pa.types.is_floating(rows.typed[IMAGE_LABEL].type):
                names = [image.entry.name for image in rows.images]
                self.extremes += Extremes.of(np.array(given, float), names.__getitem__)
            for (_, entry, picture), label in zip(rows.images, given, strict=True):
                self.by_split[entry.split][entry.label] += 1
                if entry.split == "train" and isinstance(label, float):
                    self.trained_values.append(label)
                if not picture.servable:
                    self.converted[picture.format] += 1
                if picture.flat:
                    self.flat.append(entry.name)
            yield rows

    def add(self, other: Self) -> None:
        super().add(other)
        for split in SPLITS:
            self.by_split[split].update(other.by_split[split])
        self.converted.update(other.converted)
        self.flat += other.flat
        self.trained_values += other.trained_values

    def classes(self, ingestion: ImageIngestion) -> tuple[str, ...] | None:
        """The classes in output order, or None if Transform's vocabulary can give them."""
        given = self.training_source_counts(ingestion)
        trained = self.by_split["eval" if ingestion.eval_stands_in else "train"]
        if ingestion.classes.declared is None and given.keys() - trained.keys():
            # The vocabulary would lack a class whose images were all held out.
            return tuple(sorted(given, key=lambda name: (len(name) * name.isdigit(), name)))
        return ingestion.classes.declared

    def refuse_unusable_splits(self, ingestion: ImageIngestion) -> None:
        data = ingestion.data
        given = self.training_source_counts(ingestion)
        if not given or (data.eval and not self.by_split["eval"]):
            empty = data.eval if given else data.train
            raise InputError(f"{empty}: there is no usable image here.\nCheck the path.")
        if ingestion.trains:
            self._refuse_unfit_for_training(ingestion, given)
        if data.positive is not None:
            known = ingestion.classes.declared or given
            if data.positive not in known:
                raise InputError(
                    f'data.positive: "{data.positive}" is not a class.'
                    f"{did_you_mean(data.positive, known)}\nThe classes are {_some(known)}."
                )

    def training_source_counts(self, ingestion: ImageIngestion) -> Counter[str]:
        """The class counts of `data.train`, before it is split."""
        given = self.by_split["train"] + self.by_split["validation"]
        return given if ingestion.data.eval else given + self.by_split["eval"]

    def warnings(self) -> list[str]:
        found = []
        if self.converted:
            formats = ", ".join(f"{n:,} {kind}" for kind, n in sorted(self.converted.items()))
            found.append(
                f"Images that the exported model cannot read as they are were converted: {formats}"
                ". `tidegate predict` does the same; other clients must send JPEG or PNG."
            )
        if self.flat:
            found.append(
                f"Images that are one flat colour, and so show nothing: {len(self.flat):,}, "
                f"such as {min(self.flat)}."
            )
        if self.bad:
            first = self.bad[0].message
            found.append(f"Bad images set aside: {len(self.bad):,}. The first: {first}")
        return found

    def class_warnings(self, ingestion: ImageIngestion) -> list[str]:
        if not ingestion.trains:
            return []
        given = self.training_source_counts(ingestion)
        missing = {
            "Classes of data.eval that data.train lacks cannot be learnt": (
                self.by_split["eval"].keys() - given.keys()
            ),
            "Classes whose few images were all held out cannot be learnt": (
                given.keys() - self.by_split["train"].keys()
            ),
        }
        return [f"{text}: {_some(names)}." for text, names in missing.items() if names]

    def _refuse_unfit_for_training(self, ingestion: ImageIngestion, given: Counter[str]) -> None:
        data = ingestion.data
        if len(given) == 1 and NO_CLASS not in given:
            raise InputError(
                f"{data.train}: every image is of the class {_some(given)}.\n"
                "A classifier needs two or more: a subfolder, or a label, for each."
            )
        cures = {
            "train": "lower data.validation_share or data.eval_share",
            "validation": "raise data.validation_share",
            "eval": "raise data.eval_share, or give data.eval",
        }
        more = f"values of {wording.quote(data.split_by)}" if data.split_by else "images"
        for split in SPLITS:
            if not self.by_split[split]:
                raise InputError(
                    f"{data.train}: of its {given.total():,} images, none falls in the {split} "
                    f"split.\nAdd more {more}, or {cures[split]}."
                )
        if data.eval and not self.by_split["eval"].keys() & given.keys():
            raise InputError(
                f"{data.eval}: its classes ({_some(self.by_split['eval'])}) are none of those in "
                f"data.train ({_some(given)}).\nSpell them alike in both. If one has numbers "
                "and the other names, list the names in a file and set model.classes to it."
            )


@dataclasses.dataclass
class Copies:
    """The names of duplicate images that leak into eval, or that have conflicting labels."""

    leaked: list[str] = dataclasses.field(default_factory=list)
    contradictory: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def among(cls, images: Iterable[ImageEntry]) -> Self:
        """All the copies of an image must come in one call."""
        found, by_content = cls(), defaultdict(list)
        for image in images:
            by_content[image.digest].append(image)
        for copies in by_content.values():
            held_out = [copy.name for copy in copies if copy.split == "eval"]
            if len(held_out) < len(copies):
                found.leaked += held_out
            if len({copy.label for copy in copies}) > 1:
                found.contradictory.append(min(copy.name for copy in copies))
        return found

    def add(self, other: "Copies") -> None:
        self.leaked += other.leaked
        self.contradictory += other.contradictory

    def warnings(self, ingestion: ImageIngestion) -> list[str]:
        found = {
            "Images of data.eval that are also in data.train flatter the metrics": (
                self.leaked if ingestion.trains else []
            ),
            "Images that occur under more than one class": self.contradictory,
        }
        return [
            f"{text}: {len(names):,}, such as {min(names)}."
            for text, names in found.items()
            if names
        ]


def _some(classes: Collection[str]) -> str:
    return wording.some(sorted(classes))
