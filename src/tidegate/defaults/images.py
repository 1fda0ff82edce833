"""The defaults of images, in folders or named by a table, from a sample of them."""

import dataclasses
import glob
import itertools
import os
import re
import statistics
from collections import Counter

from tidegate import names, wording
from tidegate.config import Data
from tidegate.config.model import PRETRAINED
from tidegate.dataset import image_ingestion
from tidegate.defaults import column_roles, inference, table_label, table_split
from tidegate.defaults.inference import Inference
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Survey
from tidegate.sources.formats.layout import BadRow
from tidegate.sources.images import folders, label_table
from tidegate.sources.images.folders import ImageFiles
from tidegate.sources.images.label_table import ListedImages
from tidegate.sources.images.rows import ImageReader
from tidegate.targets import TARGETS
from tidegate.wording import quote

_SAMPLED_IMAGES, _SAMPLED_SHARDS = 64, 4
_VERY_FEW, _SOME, _MANY, _VERY_MANY = 100, 2000, 10_000, 100_000
_MOST_COUNTED_BYTES = 256 << 20


@dataclasses.dataclass(frozen=True)
class _Sample:
    count: int
    """Exact for image files; for shards, judged by their size."""
    side: int
    """The median of the shorter sides."""
    grey: bool
    bad: tuple[str, ...]


def divide_folder(found: Inference) -> None:
    """Points `data.train` and `data.eval` at the splits that the folder holds, if it holds any."""
    data = found.config.data
    train, held_out, warnings = _train_and_eval(data.sources[0], data.eval is None)
    if len(classes := folders.labelled(train).subfolders()) == 1:
        raise InputError(
            f'{train}: every image is in the subfolder "{next(iter(classes))}".\n'
            "A classifier needs two or more classes: name the folder that has a subfolder for each"
            ", or give a table of labels and data.image (init --image)."
        )
    found.warnings += warnings
    for key, path in (("data.train", train), ("data.eval", held_out)):
        if path and path != data.train:
            found.open.add(key)
            found.choose(key, path)


def choose(found: Inference) -> None:
    spread, notes = None, []
    if found.config.data.image:
        listed = _listed_images(found)
        images: ImageFiles = listed
        spread, notes = TARGETS[found.config.data.task].spread(listed.labels), [*listed.notes]
    else:
        images = folders.labelled(found.config.data.sources[0])
    data = found.config.data
    sample, counts = _sample(images, data.place), {} if spread else _class_counts(images)
    sample = dataclasses.replace(sample, count=sum(counts.values()) or sample.count)
    if not data.max_bad_rows:
        notes += [f"{bad} Replace or remove it, or set data.max_bad_rows." for bad in sample.bad]

    rows = {"train": sample.count, "eval": _count(data.eval, data) if data.eval else 0}
    survey = Survey(rows=rows, labels=counts, spread=spread, columns=(), warnings=tuple(notes))
    _choose_storage(found, sample)
    _choose_model(found, sample)
    if not images.sharded:  # A shard's classes may be named apart from its labels.
        inference.choose_positive(found, survey)
    inference.choose_for_rare_class(found, survey)
    inference.choose_checks(found, survey)
    amount = (
        f"TFRecords in {wording.count(len(images.paths), 'shard')}"
        if images.sharded
        else f"{sample.count:,} images; {inference.label_summary(survey)}"
    )
    found.survey = survey
    found.summary = f"{amount}; the shorter side is typically {sample.side:,} pixels."


def _count(held_out: str, data: Data) -> int:
    """0 for shards, which would have to be read."""
    found = label_table.to_score(held_out, data) if data.image else folders.labelled(held_out)
    return 0 if found.sharded else len(found.paths)


def _class_counts(found: ImageFiles) -> Counter[str]:
    """Empty for shards that are too large to read for it."""
    if not found.sharded:
        return found.subfolders()
    items = found.items() if found.estimated_bytes() <= _MOST_COUNTED_BYTES else ()
    return Counter(str(item.label) for item in items if item.label is not None)


def _choose_model(found: Inference, sample: _Sample) -> None:
    given = found.config.model
    is_tiny = sample.side <= 48
    if found.config.train.epochs == 0 and not given.weights:
        found.choose("model.name", "resnet18", "its pretrained head is exported as it is")
    elif is_tiny and sample.grey and sample.count >= _MANY and not given.weights:
        reason = "pretrained networks know photos, and these are many, tiny and grey"
        found.choose("model.name", "cnn", reason)
        if found.config.model.name == "cnn":
            found.choose("model.image_size", max(sample.side, 16))
    elif sample.count >= _VERY_MANY and not given.weights:
        found.choose("model.name", "resnet50", "there are enough images for a larger network")
    else:
        reason = "compares pretrained networks on these images, and takes what suits them"
        found.choose("model.name", "auto", reason)

    name = found.config.model.name or ""
    found.choose("model.weights", PRETRAINED.get(name))
    # A network that starts from nothing, or from the user's weights, has a size of its own.
    if given.weights or not (name == "auto" or found.config.model.weights):
        return
    if is_tiny and sample.count >= _SOME:
        found.choose("model.image_size", 112, "224 may score a little better, at 4 times the cost")
    elif sample.side <= 128 and sample.count >= _MANY:
        found.choose("model.image_size", 128, "224 may score a little better, at 3 times the cost")
    else:
        found.choose("model.image_size", 224, "what the weights were trained at; less is faster")
    if sample.count >= _VERY_MANY and name != "auto":
        found.choose("model.freeze", False, "every layer is trained, which needs a GPU")


def _choose_storage(found: Inference, sample: _Sample) -> None:
    if sample.count < _VERY_FEW:
        found.choose("data.validation_share", 0.2, "a tenth of so few images might be none")
    elif sample.count >= _VERY_MANY:
        found.choose("data.validation_share", 0.02, "thousands are enough to pick a checkpoint")
    side = max(256 if sample.count >= _VERY_MANY else 512, found.config.model.image_size or 0)
    if sample.side > side * 1.25:
        found.choose("data.shrink", side, "training images are stored this small, and read faster")


def _train_and_eval(source: str, wants_eval: bool) -> tuple[str, str | None, list[str]]:
    """Divides a folder that holds `train/` and `val/`, or shards `train-*` and `test-*`."""
    found = folders.find(source)
    if found.folder != source:
        return source, None, []
    if len(inside := found.subfolders()) == 1 and found.relative(found.paths[0]).count("/") > 1:
        # Archives tend to unpack into one more folder.
        return _train_and_eval(os.path.join(source, *inside), wants_eval)
    splits = _shard_splits(found) if found.sharded else _folder_splits(found)
    train = next((splits.pop(name) for name in folders.TRAIN_NAMES if name in splits), None)
    if train is None:
        return source, None, []
    usable = [splits[name] for name in folders.EVAL_NAMES if name in splits and wants_eval]
    held_out = next((path for path in usable if _can_evaluate(path, train)), None)
    warnings = [f"{path} is not used." for path in splits.values() if path != held_out]
    if not found.sharded and "train" not in train.removeprefix(source).lower():
        warnings.append(
            f"The subfolders of {source} hold the same folders, so they are taken for splits. "
            "If they are the classes, set data.kind: images, and data.train to that folder."
        )
    return train, held_out, warnings


def _folder_splits(found: ImageFiles) -> dict[str, str]:
    alike = folders.like_subfolders(found)
    paths = {name: os.path.join(found.folder, name) for name in found.subfolders()} | alike
    if folders.training_subfolder(found):
        return {name.lower(): path for name, path in paths.items()}
    if len(alike) < 2:
        return {}
    train = next((name for name in alike if "train" in name.lower()), next(iter(alike)))
    held_out = next(name for name in alike if name != train)
    chosen = {
        folders.TRAIN_NAMES[0]: paths.pop(train),
        folders.EVAL_NAMES[0]: paths.pop(held_out),
    }
    return chosen | {path: path for path in paths.values()}


def _shard_splits(found: ImageFiles) -> dict[str, str]:
    """A path or a glob for each split's name, if every shard is named for a split."""
    split_names = "|".join((*folders.TRAIN_NAMES, *folders.EVAL_NAMES))
    splits: dict[str, str] = {}
    for path in map(found.relative, found.paths):
        if not (named := re.search(rf"(?<![a-z])({split_names})(?![a-z])", path, re.I)):
            return {}
        start, rest = os.path.join(found.folder, path[: named.end()]), path[named.end() :]
        pattern = start if rest[:1] in ("/", "") else glob.escape(start + rest[0]) + "*"
        if splits.setdefault(named[0].lower(), pattern) != pattern:
            return {}
    return splits


def _can_evaluate(path: str, train: str) -> bool:
    """A competition's test images come without their classes."""
    found = folders.find(path)
    if found.sharded:
        return any(item.label not in (None, -1) for item in itertools.islice(found.items(), 1))
    return bool(found.subfolders().keys() & folders.find(train).subfolders().keys())


def _sample(found: ImageFiles, shown: str) -> _Sample:
    parts, each = (
        (_SAMPLED_SHARDS, _SAMPLED_IMAGES // min(_SAMPLED_SHARDS, len(found.paths)))
        if found.sharded
        else (_SAMPLED_IMAGES, 1)
    )
    sides, sizes, greys, bad = [], [], [], []
    for start in range(0, len(found.paths), -(-len(found.paths) // parts)):
        for item in itertools.islice(found.part(slice(start, start + 1)).items(), each):
            if isinstance(image := ImageReader().decode(item), BadRow):
                bad.append(image.message)
                continue
            sides.append(min(image.picture.height, image.picture.width))
            sizes.append(len(item.content))
            greys.append(image.picture.grey)
    if not sides:
        problem = bad[0] if bad else f"{shown}: there is no image here."
        cure = "Give encoded images, such as JPEG or PNG"
        if isinstance(found, label_table.ListedImages):
            cure += ', and say where they are with --set "data.image_path=FOLDER/{}"'
        raise InputError(f"{problem}\n{cure}.")
    count = found.estimated_bytes() / statistics.fmean(sizes) if found.sharded else len(found.paths)
    return _Sample(int(count), statistics.median_low(sides), all(greys), tuple(bad[:3]))


def _listed_images(found: Inference) -> ListedImages:
    """Chooses how the table is read and split."""
    drawn = table_label.draw(found)
    path, wanted = drawn.layout.path, found.config.data.image or ""
    if not (column := names.match([wanted], drawn.layout.names).get(wanted)):
        hint = did_you_mean(wanted, drawn.layout.names)
        raise InputError(f"data.image: {path} has no column {quote(wanted)}.{hint}")
    # The names of the files say nothing of what the label is.
    table_label.choose(found, drawn, excluded=column)
    if "data.image_path" in found.open and (
        pattern := label_table.guess_pattern(path, drawn.columns[column].to_pylist())
    ):
        found.choose("data.image_path", pattern, "{} is the cell")

    data = table_label.as_spelt(found.config.data, drawn.layout.names)
    roles = {
        n: r for n, r in column_roles.roles(drawn, data).items() if n not in (column, *data.ignore)
    }
    entities = table_split.find_entities(drawn.columns, roles, table_label.of_rows(drawn, data))
    # Among a table's other columns, a finer class, such as a breed, would pass for an entity.
    people = [each for each in entities if each.is_person]
    found.warnings += table_split.choose(found, next(iter(people), None), None)
    return image_ingestion.listed(found.config.data)["train"]
