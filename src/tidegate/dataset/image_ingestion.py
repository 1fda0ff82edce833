"""What `run` and `check` both do with labelled images: name the class, prove, choose a split."""

import collections
import dataclasses
import hashlib
import os
from collections.abc import Iterable, Iterator
from typing import Literal

from tidegate import threads, wording
from tidegate.columns.image import pictures
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.dataset import GROUP, Split
from tidegate.sources.images import classes, folders, label_table
from tidegate.sources.images.folders import Cells, ImageFiles, Item
from tidegate.targets import TARGETS
from tidegate.targets.classification import labels

Role = Literal["train", "eval"]
"""The setting that named a source: `data.train` or `data.eval`."""

PRETRAINED_CLASSES = 1000
"""How many classes weights that are exported as they are have, unless `model.classes` says."""

TRAIN_NAMES = ("train", "training")
EVAL_NAMES = ("val", "valid", "validation", "eval", "test", "testing")


@dataclasses.dataclass(frozen=True)
class Example:
    digest: bytes
    """Of the image as it was given."""
    split: Split
    label: str
    name: str
    picture: pictures.Picture
    features: Cells = dataclasses.field(default_factory=dict)
    """From a table's row. A numeric label is among them, and `label` is then `NO_CLASS`."""

    def outline(self) -> "Example":
        """The same without its pixels, to be kept in memory."""
        return dataclasses.replace(self, picture=dataclasses.replace(self.picture, content=b""))


@dataclasses.dataclass(frozen=True)
class Reader:
    data: Data
    classes: classes.ClassNaming
    trains: bool
    """False when pretrained weights are only evaluated, so that nothing need be held out."""

    def read(self, items: Iterable[Item], role: Role) -> Iterator[Example | str]:
        """Each image as an example, or else the sentence that says what is wrong with it."""
        return threads.in_order(
            lambda item: self._example(item, role), items, lambda item: len(item.content)
        )

    @property
    def eval_stands_in(self) -> bool:
        """Whether the eval images are also the train split, for the steps that read one."""
        return not self.trains and self.data.eval is None

    def _example(self, item: Item, role: Role) -> Example | str:
        if item.problem:
            return f"{item.place}: {item.problem}."
        if (label := self.classes.of(item)) is None:
            return f"{item.place}: the image is in no class's subfolder."
        digest = hashlib.sha256(item.content).digest()
        split = "eval" if role == "eval" else self._cut(digest, item.split)
        try:
            if split == "eval":
                picture = pictures.for_serving(item.content)
            else:
                picture = pictures.for_training(item.content, self.data.shrink)
        except pictures.BadImageError as error:
            return f"{item.place}: {error}."
        features = {**(item.for_gate if split == "eval" else {}), **item.features}
        if split == "eval":
            features.pop(GROUP, None)
        return Example(digest, split, label, item.name, picture, features)

    def _cut(self, digest: bytes, decided: Split | None) -> Split:
        if not self.trains:
            return "eval" if self.eval_stands_in else "train"
        if decided:
            return decided
        # The digest's first bytes order the shuffle. The two cuts start from opposite ends, so
        # that changing one leaves the other as it is.
        position = int.from_bytes(digest[-6:], "big") / 2**48
        if position < self.data.validation_share:
            return "validation"
        held_out = self.data.eval is None and position >= 1 - self.data.eval_share
        return "eval" if held_out else "train"


def prepare(
    data: Data, declared: int | str | None, trains: bool
) -> tuple[Reader, dict[Role, ImageFiles], list[str]]:
    """Finds the sources and warnings about them, and refuses what their names show to be wrong."""
    found = _sources(data, declared)
    layouts = [source.layout() for source in found.values()]
    firsts = [layout.first_label for layout in layouts if layout]
    folders = {
        name: source.folder if data.image else os.path.join(source.folder, name)
        for source in found.values()
        for name in source.subfolders()
    }
    naming = classes.declare(declared, firsts[0] if firsts else 0, folders)
    for name, path in folders.items():
        naming.named(name, path)

    warnings = [
        f"Files in data.{role} that hold no images were left out: {len(source.skipped):,}, "
        f"such as {source.skipped[0]}."
        for role, source in found.items()
        if source.skipped
    ]
    warnings += dict.fromkeys(note for source in found.values() for note in source.notes)
    if not data.image and len(alike := like_subfolders(found["train"])) > 1:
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
    return Reader(data, naming, trains), found, warnings


def _sources(data: Data, declared: int | str | None) -> dict[Role, ImageFiles]:
    if not TARGETS[data.task].has_classes and (declared or not data.image):
        raise InputError(
            f"data.task is {data.task}, so each image needs a number and there are no classes.\n"
            "List the files and their numbers in a table, name its columns in data.image and "
            "data.label, and leave out model.classes and `train.epochs: 0`."
        )
    if data.image:
        return dict(label_table.to_learn(data))
    given: dict[Role, str | None] = {"train": data.sources[0], "eval": data.eval}
    return {role: labelled(path) for role, path in given.items() if path}


def labelled(path: str) -> ImageFiles:
    source = folders.find(path)
    if source.sharded:
        return source
    subfolders = source.subfolders()
    if not subfolders:
        raise InputError(
            f"{path}: these images have no classes.\n"
            "Put them in one subfolder per class, and name the folder that holds the subfolders. "
            "Or give a table of their names and labels, with data.image (init --image)."
        )
    if train := training_subfolder(source):
        raise InputError(
            f"{path}: the subfolders {', '.join(subfolders)} are splits, not classes.\n"
            f"Set data.train to {os.path.join(source.folder, train)}, and data.eval to the "
            "held-out one."
        )
    return source


def training_subfolder(source: ImageFiles) -> str | None:
    """The name of `train/`, if it stands beside `val/` or alone and holds the class folders."""
    names = source.subfolders()
    train = next((name for name in names if name.lower() in TRAIN_NAMES), None)
    if train is None or not (len(names) == 1 or any(n.lower() in EVAL_NAMES for n in names)):
        return None
    inside = (source.relative(path) for path in source.paths if source.subfolder(path) == train)
    return train if any(path.count("/") > 1 for path in inside) else None


def like_subfolders(source: ImageFiles) -> dict[str, str]:
    """The subfolders that all hold the same class folders, largest first, each with their path.

    Splits look like that, whatever their names. An archive may have put its own folder between.
    """
    inside: dict[str, list[list[str]]] = collections.defaultdict(list)
    for path in () if source.sharded else source.paths:
        *folders, _ = source.relative(path).split("/")
        inside["".join(folders[:1])].append(folders)
    held: dict[str, tuple[str, set[str]]] = {}
    for name, each in sorted(inside.items(), key=lambda item: -len(item[1])):
        shared = os.path.commonprefix(each)  # noqa: RUF071 (These are lists of folders.)
        names = {"".join(folders[len(shared) :][:1]) for folders in each}
        # A split of images without classes, as a competition's test set is, holds no names.
        if name and names != {""}:
            held[name] = os.path.join(source.folder, *shared), names
    known = next((names for _, names in held.values()), set())
    are_classes = "" not in known and not {name.lower() for name in known} & set(TRAIN_NAMES)
    is_alike = all(len(names & known) > len(names | known) / 2 for _, names in held.values())
    if len(held) <= len(inside) / 2 or not (are_classes and is_alike):
        return {}
    return {name: path for name, (path, _) in held.items()}
