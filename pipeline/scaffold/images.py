"""`tidegate init` for images: a commented config from a look at a sample of them."""

import dataclasses
import glob
import itertools
import os
import re
import statistics
from collections.abc import Iterator

from tidegate.components.images import pictures, reading, sources
from tidegate.components.images.sources import ImageFiles
from tidegate.errors import InputError
from tidegate.pipeline.scaffold.drafts import Draft, InitOptions, path_from

_SAMPLED_IMAGES, _SAMPLED_SHARDS = 64, 4
_VERY_FEW, _MANY, _VERY_MANY = 100, 10_000, 100_000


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
    source, eval_source, out = options.source, options.eval_source, options.out
    max_bad_rows = options.max_bad_rows
    train, beside, warnings = _train_and_eval(source, wants_eval=eval_source is None)
    held_out = eval_source or beside
    found = reading.labelled(train)
    if held_out:
        reading.labelled(held_out)
    folders = found.subfolders()
    if len(folders) == 1:
        raise InputError(
            f'{train}: every image is in the subfolder "{next(iter(folders))}".\n'
            "A classifier needs two or more classes: name the folder that has a subfolder for each."
        )
    look = _look(found, train)
    if not max_bad_rows:
        warnings += [f"{bad} Replace or remove it, or set data.max_bad_rows." for bad in look.bad]

    amount = (
        f"TFRecords in {len(found.paths):,} shard{'s' * (len(found.paths) > 1)}"
        if found.sharded
        else f"{look.count:,} images in {len(folders):,} classes"
    )
    lines = [
        f"# {amount}; the shorter side is typically {look.side:,} pixels.",
        "data:",
        "  kind: images",
        f"  train: {path_from(out, train)}",
        *(
            [f"  eval: {path_from(out, held_out)}"]
            if held_out
            else ["  # With no `eval`, a fifth of the images is held out for the gate."]
        ),
        *([f"  max_bad_rows: {max_bad_rows}"] if max_bad_rows else []),
        *_data(look),
        "",
        "model:",
        *(f"  {line}" for line in _model(look)),
        "",
        "gate:",
        "  # With no floor, a model must beat always guessing the commonest class.",
        "  # min_accuracy: 0.8",
        "  max_regression: 0.005  # how far a model may fall below the one in service",
    ]
    return Draft("\n".join(lines) + "\n", tuple(warnings))


def _model(look: _Look) -> list[str]:
    if look.grey and look.side <= 48:
        return [
            "# Tiny greyscale images are unlike the photos that pretrained networks know,",
            "# and a small network learns them from nothing in minutes.",
            "name: cnn",
            f"image_size: {max(look.side, 16)}",
        ]
    size = (
        "image_size: 128  # 224 may score a little better, at three times the cost."
        if look.side <= 128 and look.count >= _MANY
        else "image_size: 224  # The size that the weights were trained at. Smaller is faster."
    )
    if look.count < _VERY_MANY:
        return [
            "# Too few images to train a large network from nothing. This one has learnt from",
            "# ImageNet, so only its last layer is trained, which takes minutes on a CPU.",
            "name: resnet18",
            "weights: timm/resnet18.a1_in1k",
            size,
            "# freeze: false  # Train every layer: slower, and better if these are unlike photos.",
        ]
    return [
        "# Enough images to train every layer of a larger network, starting from what it has",
        "# learnt from ImageNet. That needs a GPU; without one, set `freeze: true`.",
        "name: resnet50",
        "weights: timm/resnet50.a1_in1k",
        size,
        "freeze: false",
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
        raise InputError(f"{problem}\nGive encoded images, such as JPEG or PNG.")
    count = found.estimated_bytes() / statistics.fmean(sizes) if found.sharded else len(found.paths)
    return _Look(int(count), statistics.median_low(sides), all(greys), tuple(bad[:3]))
