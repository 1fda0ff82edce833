"""`tidegate init` for images: a commented config from a look at a sample of them."""

import dataclasses
import glob
import itertools
import os
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from tidegate import wording
from tidegate.components.images import label_table, pictures, reading, sources
from tidegate.components.images.sources import ImageFiles
from tidegate.components.tables import targets
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.modules.images.weights import PRETRAINED
from tidegate.pipeline.scaffold import image_table, table_text
from tidegate.pipeline.scaffold.drafts import Draft, InitOptions, path_from
from tidegate.records.survey import Survey

_SAMPLED_IMAGES, _SAMPLED_SHARDS = 64, 4
_VERY_FEW, _SOME, _MANY, _VERY_MANY = 100, 2000, 10_000, 100_000
_MOST_COUNTED_BYTES = 256 << 20
_BY_ACCURACY = (
    "  # With no floor, a model must beat always guessing the commonest class.",
    "  # min_accuracy: 0.8",
    "  max_regression: 0.005  # how far a model may fall below the one in service",
)


@dataclasses.dataclass(frozen=True)
class _Look:
    count: int
    """Exact for image files; for shards, judged by their size."""
    side: int
    """The median of the shorter sides."""
    grey: bool
    bad: tuple[str, ...]


recognises = sources.looks_like_images


def write_draft(options: InitOptions) -> Draft:
    held_out: str | None
    if any(override.partition("=")[0].strip() == "data.image" for override in options.overrides):
        data, listed, warnings = image_table.decide(options)
        found: ImageFiles = listed
        train, held_out, of_table = options.source, options.eval_source, image_table.lines(data)
        spread = targets.of(data.task).spread(listed.labels)
    else:
        train, held_out, warnings = _folders(options)
        found, of_table, spread = reading.labelled(train), iter(()), None
        data = Data(kind="images", train=train)
    look, counts = _look(found, train), {} if spread else _class_counts(found)
    look = dataclasses.replace(look, count=sum(counts.values()) or look.count)
    if not options.max_bad_rows:
        warnings += [f"{bad} Replace or remove it, or set data.max_bad_rows." for bad in look.bad]

    rows = {"train": look.count, "eval": _count(held_out, data) if held_out else 0}
    surveyed = Survey(rows=rows, labels=counts, spread=spread, columns=())
    amount = (
        f"TFRecords in {wording.count(len(found.paths), 'shard')}"
        if found.sharded
        else f"{look.count:,} images; {table_text.label_summary(surveyed)}"
    )
    rare = list(table_text.rare_class_training(counts))
    lines = [
        f"# {amount}; the shorter side is typically {look.side:,} pixels.",
        "data:",
        "  kind: images",
        f"  train: {path_from(options.out, train)}",
        f"  eval: {path_from(options.out, held_out)}"
        if held_out
        else "  # With no `eval`, a fifth of the images is held out for the gate.",
        *of_table,
        *(() if data.positive else table_text.rare_class(counts)),
        *([f"  max_bad_rows: {options.max_bad_rows}"] if options.max_bad_rows else []),
        *(line for line in _data(look) if line.split(":")[0].strip() not in data.model_fields_set),
        "",
        "model:",
        *(f"  {line}" for line in _model(look, options.overrides)),
        *(["", "train:", *rare] if rare else []),
        "",
        "gate:",
        *(table_text.gate(data, surveyed) if rare or spread else _BY_ACCURACY),
    ]
    return Draft("\n".join(lines) + "\n", tuple(warnings))


def _folders(options: InitOptions) -> tuple[str, str | None, list[str]]:
    train, beside, warnings = _train_and_eval(options.source, options.eval_source is None)
    if len(folders := reading.labelled(train).subfolders()) == 1:
        raise InputError(
            f'{train}: every image is in the subfolder "{next(iter(folders))}".\n'
            "A classifier needs two or more classes: name the folder that has a subfolder for each"
            ", or give a table of labels and --image."
        )
    return train, options.eval_source or beside, warnings


def _count(held_out: str, data: Data) -> int:
    """0 for shards, which would have to be read."""
    found = label_table.to_score(held_out, data) if data.image else reading.labelled(held_out)
    return 0 if found.sharded else len(found.paths)


def _class_counts(found: ImageFiles) -> Counter[str]:
    """Empty for shards that are too large to read for it."""
    if not found.sharded:
        return found.subfolders()
    items = found.items() if found.estimated_bytes() <= _MOST_COUNTED_BYTES else ()
    return Counter(str(item.label) for item in items if item.label is not None)


def _model(look: _Look, overrides: Sequence[str]) -> list[str]:
    is_tiny = look.side <= 48
    if is_tiny and look.grey and look.count >= _MANY:
        return [
            "# Tiny greyscale images are unlike the photos that pretrained networks know,",
            "# and from so many a small network learns them in less time.",
            "name: cnn",
            f"image_size: {max(look.side, 16)}",
        ]
    size = (
        "image_size: 112  # 224 may score a little better, at four times the cost."
        if is_tiny and look.count >= _SOME
        else "image_size: 128  # 224 may score a little better, at three times the cost."
        if look.side <= 128 and look.count >= _MANY
        else "image_size: 224  # The size that the weights were trained at. Smaller is faster."
    )
    if look.count >= _VERY_MANY:
        return [
            "# Enough images to train every layer of a larger network, starting from what it has",
            "# learnt from ImageNet. That needs a GPU; without one, set `freeze: true`.",
            "name: resnet50",
            f"weights: {PRETRAINED['resnet50']}",
            size,
            "freeze: false",
        ]
    # `--set model.name=resnet18` means the pretrained one, and `--set train.epochs=0` its head.
    pairs = (override.partition("=") for override in overrides)
    chosen = {key.strip(): value.strip() for key, _, value in pairs}
    name = chosen.get("model.name", "resnet18" if chosen.get("train.epochs") == "0" else "")
    if name in PRETRAINED:
        return [f"name: {name}", f"weights: {PRETRAINED[name]}", size]
    return [
        "name: auto  # compares pretrained networks on these images, and takes what suits them",
        "# effort: quick  # ResNet-18 alone, in less time. Or `best`, for four networks.",
        size,
    ]


def _data(look: _Look) -> Iterator[str]:
    if look.count < _VERY_FEW:
        yield "  validation_share: 0.2  # A tenth of so few images might be none."
    elif look.count >= _VERY_MANY:
        yield "  validation_share: 0.02  # Thousands of images are enough to pick a checkpoint."
    side = 256 if look.count >= _VERY_MANY else 512
    if look.side > side * 1.25:
        yield f"  shrink: {side}  # Training images are stored this small, and are read faster."


def _train_and_eval(source: str, wants_eval: bool) -> tuple[str, str | None, list[str]]:
    """Divides a folder that holds `train/` and `val/`, or shards `train-*` and `test-*`."""
    found = sources.find(source)
    if found.folder != source:
        return source, None, []
    if len(folders := found.subfolders()) == 1 and found.relative(found.paths[0]).count("/") > 1:
        # Archives tend to unpack into one more folder.
        return _train_and_eval(os.path.join(source, *folders), wants_eval)
    splits = _shard_splits(found) if found.sharded else _folder_splits(found)
    train = next((splits.pop(name) for name in reading.TRAIN_NAMES if name in splits), None)
    if train is None:
        return source, None, []
    usable = [splits[name] for name in reading.EVAL_NAMES if name in splits and wants_eval]
    held_out = next((path for path in usable if _can_evaluate(path, train)), None)
    warnings = [f"{path} is not used." for path in splits.values() if path != held_out]
    if not found.sharded and "train" not in train.removeprefix(source).lower():
        warnings.append(
            f"The subfolders of {source} hold the same folders, so they are taken for splits. "
            "If they are the classes, set data.train to that folder and remove data.eval."
        )
    return train, held_out, warnings


def _folder_splits(found: ImageFiles) -> dict[str, str]:
    alike = reading.like_subfolders(found)
    paths = {name: os.path.join(found.folder, name) for name in found.subfolders()} | alike
    if reading.training_subfolder(found):
        return {name.lower(): path for name, path in paths.items()}
    if len(alike) < 2:
        return {}
    train = next((name for name in alike if "train" in name.lower()), next(iter(alike)))
    held_out = next(name for name in alike if name != train)
    chosen = {reading.TRAIN_NAMES[0]: paths.pop(train), reading.EVAL_NAMES[0]: paths.pop(held_out)}
    return chosen | {path: path for path in paths.values()}


def _shard_splits(found: ImageFiles) -> dict[str, str]:
    """A path or a glob for each split's name, if every shard is named for a split."""
    names = "|".join((*reading.TRAIN_NAMES, *reading.EVAL_NAMES))
    splits: dict[str, str] = {}
    for path in map(found.relative, found.paths):
        if not (named := re.search(rf"(?<![a-z])({names})(?![a-z])", path, re.I)):
            return {}
        start, rest = os.path.join(found.folder, path[: named.end()]), path[named.end() :]
        pattern = start if rest[:1] in ("/", "") else glob.escape(start + rest[0]) + "*"
        if splits.setdefault(named[0].lower(), pattern) != pattern:
            return {}
    return splits


def _can_evaluate(path: str, train: str) -> bool:
    """A competition's test images come without their classes."""
    found = sources.find(path)
    if found.sharded:
        return any(item.label not in (None, -1) for item in itertools.islice(found.items(), 1))
    return bool(found.subfolders().keys() & sources.find(train).subfolders().keys())


def _look(found: ImageFiles, shown: str) -> _Look:
    parts, each = (
        (_SAMPLED_SHARDS, _SAMPLED_IMAGES // min(_SAMPLED_SHARDS, len(found.paths)))
        if found.sharded
        else (_SAMPLED_IMAGES, 1)
    )
    sides, sizes, greys, bad = [], [], [], []
    for start in range(0, len(found.paths), -(-len(found.paths) // parts)):
        for item in itertools.islice(found.part(slice(start, start + 1)).items(), each):
            if item.problem:
                bad.append(f"{item.place}: {item.problem}.")
                continue
            try:
                picture = pictures.for_serving(item.content)
            except pictures.BadImageError as error:
                bad.append(f"{item.place}: {error}.")
                continue
            sides.append(min(picture.height, picture.width))
            sizes.append(len(item.content))
            greys.append(picture.grey)
    if not sides:
        problem = bad[0] if bad else f"{shown}: there is no image here."
        cure = "Give encoded images, such as JPEG or PNG"
        if isinstance(found, label_table.ListedImages):
            cure += ', and say where they are with --set "data.image_path=FOLDER/{}"'
        raise InputError(f"{problem}\n{cure}.")
    count = found.estimated_bytes() / statistics.fmean(sizes) if found.sharded else len(found.paths)
    return _Look(int(count), statistics.median_low(sides), all(greys), tuple(bad[:3]))
