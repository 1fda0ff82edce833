"""Where images come from: a folder with a subfolder per class, or TFRecords in two layouts."""

import collections
import dataclasses
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa

from tidegate import files
from tidegate.errors import InputError
from tidegate.records.dataset import IMAGE_FILE, DateSpan, Split
from tidegate.sources.formats.layout import BadRow
from tidegate.sources.images import tfrecords

TRAIN_NAMES = ("train", "training")
EVAL_NAMES = ("val", "valid", "validation", "eval", "test", "testing")

_Kind = Literal["image", "shard", "clutter", "other"]

# A file with such a name is an image, so that an empty or corrupt one is not passed over.
IMAGE_NAME = re.compile(r"\.(jpe?g?|jfif|png|gif|bmp|webp|tiff?|avif|hei[cf]|p[bgp]m)$", re.I)
_IMAGE_HEAD = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM.{4}\0{4}|RIFF.{4}WEBP", re.S)
_CLUTTER_NAME = re.compile(
    r"^(readme|licen[cs]e|copying|thumbs\.db$)|\.(txt|md|pdf|html|ini|json|xml|ya?ml)$", re.I
)


@dataclasses.dataclass(frozen=True)
class RecordKeys:
    """The keys of a tf.Example that holds an image."""

    image: str
    label: str
    file: str
    first_label: int


LAYOUTS = (
    RecordKeys("image", "label", "filename", first_label=0),
    RecordKeys("image/encoded", "image/class/label", "image/filename", first_label=1),
)


@dataclasses.dataclass(frozen=True)
class Item:
    """An image as it was found, not yet decoded."""

    place: str
    """For messages: the path, or the shard and the record."""
    name: str
    content: bytes
    label: str | int | None
    layout: RecordKeys | None = None
    problem: str | None = None
    """Why a table's row has no content."""
    split: Split | None = None
    """Set where a table's `split_by` decides it."""
    row: int = 0
    """Its index in the table that names it."""


class Listing(NamedTuple):
    """The columns that a source has for some of its images, other than content and class."""

    text: dict[str, pa.Array]
    numbers: dict[str, pa.Array]
    """A regression's label, a weight, a group."""
    for_gate: dict[str, pa.Array]


@dataclasses.dataclass(frozen=True)
class ImageFiles:
    """Either shards or image files, never both."""

    folder: str
    """The folder whose subfolders are the classes."""
    paths: Sequence[str]
    sharded: bool
    skipped: Sequence[str] = ()
    """Files that are neither images nor the usual clutter."""
    bad: Sequence[BadRow] = ()
    """The rows of a table that could not be read."""
    notes: Sequence[str] = ()
    """What was assumed in reading a table."""
    dates: DateSpan | None = None
    """The range of dates, for a table that is split by date."""

    def part(self, chosen: slice) -> "ImageFiles":
        return ImageFiles(self.folder, self.paths[chosen], self.sharded)

    def items(self) -> Iterator[Item]:
        for path in self.paths:
            if self.sharded:
                yield from _records(path)
            else:
                yield self._file(path)

    def listing(self, items: Sequence[Item]) -> Listing:
        shown = [item.name if item.layout else item.place for item in items]
        return Listing({IMAGE_FILE: pa.array(shown, pa.string())}, {}, {})

    def relative(self, path: str) -> str:
        return _printable(path[len(self.folder) :].lstrip("/"))

    def subfolder(self, path: str) -> str | None:
        name, slash, _ = self.relative(path).partition("/")
        return name if slash else None

    def subfolders(self) -> collections.Counter[str]:
        """How many images each class folder holds."""
        names = () if self.sharded else map(self.subfolder, self.paths)
        return collections.Counter(name for name in names if name is not None)

    def layout(self) -> RecordKeys | None:
        """The keys of the first record."""
        return next((item.layout for item in self.items()), None) if self.sharded else None

    def estimated_bytes(self) -> int:
        sample = self.paths[:: len(self.paths) // 64 + 1]
        return sum(map(files.size, sample)) * len(self.paths) // len(sample)

    def _file(self, path: str) -> Item:
        try:
            content = files.read(path)
        except OSError as error:
            raise _unreadable(path, error) from None
        return Item(_printable(path), self.relative(path), content, self.subfolder(path))


def find(source: str) -> ImageFiles:
    """The images or shards that a file, a folder or a glob stands for."""
    paths = files.expand(source)
    if not paths:
        raise InputError(f"{source}: there are no files here.\nCheck the path.")
    found = _by_kind(paths)
    images, shards = found["image"], found["shard"]
    if images and shards:
        raise InputError(
            f"{source}: this holds both TFRecords ({shards[0]}) and image files ({images[0]}).\n"
            "Name one or the other, with a glob if need be."
        )
    if not images and not shards:
        raise InputError(
            f"{source}: there are no images or TFRecords here.\n"
            "Give a folder with a subfolder of images for each class, or TFRecord shards. "
            "An archive must be unpacked first."
        )
    skipped = [_printable(path) for path in found["other"]]
    return ImageFiles(_fixed_folder(source, paths[0]), images or shards, bool(shards), skipped)


def looks_like_images(source: str) -> bool:
    """Whether `init` should take this for images. A table may have a few charts beside it."""
    paths = files.expand(source)
    kinds = collections.Counter(map(_kind, paths[:: len(paths) // 101 + 1]))
    return kinds["shard"] > 0 or kinds["image"] > 4 * kinds["other"]


def labelled(path: str) -> ImageFiles:
    source = find(path)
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
    """The paths of the subfolders that all hold the same class folders, by name, largest first.

    These are probably splits. An unpacked archive may have added a folder level between.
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


def _by_kind(paths: Sequence[str]) -> dict[_Kind, list[str]]:
    """A file that is numbered like a shard is a shard, even if it is damaged at its very start.

    That also spares opening each of a thousand remote files.
    """
    found: dict[_Kind, list[str]] = collections.defaultdict(list)
    series: set[str] = set()

    def in_series(path: str) -> bool:
        return bool(series) and _series(path) in series and files.size(path) > 0

    for path in paths:
        kind = "shard" if in_series(path) else _kind(path)
        found[kind].append(path)
        if kind == "shard":
            series.add(_series(path))
    found["shard"] = sorted([*found["shard"], *filter(in_series, found["other"])])
    found["other"] = list(itertools.filterfalse(in_series, found["other"]))
    return found


def _kind(path: str) -> _Kind:
    if IMAGE_NAME.search(path):
        return "image"
    if tfrecords.is_shard(path):
        return "shard"
    if _CLUTTER_NAME.search(os.path.basename(path)):
        return "clutter"
    try:
        with files.open_read(path) as stored:
            return "image" if _IMAGE_HEAD.match(stored.read(12)) else "other"
    except OSError as error:
        raise _unreadable(path, error) from None


def _records(path: str) -> Iterator[Item]:
    for number, features in tfrecords.read(path):
        place = f"{_printable(path)}, record {number}"
        layout = next((layout for layout in LAYOUTS if layout.image in features), None)
        if layout is None:
            raise InputError(
                f'{place}: the key "image" or "image/encoded" is missing; '
                f"the record has {', '.join(sorted(features)) or 'no keys'}.\n"
                "Write the encoded image under one of those keys."
            )
        content, label, name = map(features.get, (layout.image, layout.label, layout.file))
        if isinstance(name, bytes) and name:
            shown = name.decode(errors="replace")
            place += f" ({shown})"
        else:
            shown = f"{_printable(os.path.basename(path))}#{number}"
        text = (label.decode(errors="replace") or None) if isinstance(label, bytes) else label
        yield Item(place, shown, content if isinstance(content, bytes) else b"", text, layout)


def _fixed_folder(source: str, match: str) -> str:
    """The folder that `source` names, or the part of it before any wildcard."""
    if match == source:
        return os.path.dirname(source)
    if match.startswith(source):
        return source
    return "/".join(itertools.takewhile(lambda part: not glob.has_magic(part), source.split("/")))


def _series(path: str) -> str:
    return re.sub(r"\d+", "0", os.path.basename(path))


def _printable(path: str) -> str:
    """A file's name need not be UTF-8, but a feature or a message must."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def _unreadable(path: str, error: OSError) -> InputError:
    problem = error.strerror or error
    return InputError(f"{_printable(path)}: cannot be read: {problem}.\nMend or remove it.")
