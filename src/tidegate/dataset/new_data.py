"""The input of `predict` and `monitor`, read as a released model's own data was."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy.typing as npt
import pyarrow as pa

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.profiles import Profile
from tidegate.columns.summary import Profiler
from tidegate.config import Config, Data, Feature
from tidegate.config.features import SPELLING_SETTINGS
from tidegate.config.section import Section
from tidegate.errors import InputError
from tidegate.records.dataset import IMAGE, IMAGE_FILE, NO_CLASS, Column
from tidegate.records.history import MadeTable
from tidegate.records.manifest import Manifest
from tidegate.sources import stream
from tidegate.sources.images import folders, label_table
from tidegate.sources.images.classes import ClassNaming
from tidegate.sources.images.folders import ImageFiles, Item
from tidegate.sources.images.label_table import ListedImages
from tidegate.sources.images.rows import ImageReader
from tidegate.sources.reader import ColumnRequest
from tidegate.targets import target_of
from tidegate.wording import some

_BATCH_ROWS, _BATCH_IMAGES = 4096, 32
# A client sends an image as it does a category: as a string.
_IMAGE = Column(name=IMAGE, type="category")
_UNSORTED = ("unlabelled", "unlabeled", "unknown", "unsorted")


class InputSettings(Section):
    """All that InputGen reads of a config, so that no other setting makes it run again."""

    source: str
    data: Data
    """Gives the files' dialect and the label column."""
    features: dict[str, Feature] = {}
    sliced: tuple[str, ...] = ()
    """The columns that the gate slices by."""
    made: MadeTable | None = None

    def reading(self, folder: str) -> "InputSettings":
        """With the table that the History step has made of the input."""
        made = MadeTable.load(folder)
        data = self.data.made_in(folder, made.columns)
        return self.model_copy(update={"source": data.sources[0], "data": data, "made": made})

    @classmethod
    def of(cls, config: Config, source: str) -> "InputSettings":
        sliced = (column for slicing in config.gate.slices for column in slicing.by)
        return cls(
            source=source,
            data=config.data,
            features=config.features,
            sliced=tuple(sorted({*sliced})),
        )


def as_configured(manifest: Manifest, features: Mapping[str, Feature]) -> Manifest:
    """Applies the config's input formats. What a value means stays as it was in training."""

    def configured(column: Column) -> Column:
        feature = features.get(column.name)
        if feature is None or feature.type != column.type:
            return column
        spelling = feature.model_dump(include={"type", *SPELLING_SETTINGS})
        return Feature(**spelling).applied_to(column)

    return manifest.model_copy(update={"columns": tuple(map(configured, manifest.columns))})


@dataclasses.dataclass(frozen=True)
class Source:
    files: Sequence[stream.File]
    images: ImageFiles | None = None
    notes: Sequence[str] = ()
    """The warnings that are known before any row is read."""


def open_source(place: str, data: Data, manifest: Manifest, request: ColumnRequest) -> Source:
    """A row, or the whole source, may lack the label, if the `request` asks for one."""
    if not manifest.has_images:
        return Source(stream.tables(place, data, request))
    if label_table.is_table(place, data):
        images: ImageFiles = label_table.to_score(place, data, labelled=bool(request.label))
    else:
        images = folders.find(place)
    notes, reader = list(images.notes), ImageReader()
    if skipped := images.skipped:
        notes.append(f"Skipped files that are not images: {len(skipped):,}, such as {skipped[0]}.")
    if request.label:
        reader = _KnownClasses.of(images, manifest)
        if reader.no_class:
            named = some(sorted(reader.no_class))
            notes.append(f"The images in {named} have no label, since the model has no such class.")
    return Source(reader.parts(images), images, notes)


@dataclasses.dataclass(frozen=True)
class _KnownClasses(ImageReader):
    """Labels images with a model's classes."""

    manifest: Manifest
    naming: ClassNaming | None = None
    """None for a table, whose labels are read as any table's are."""
    no_class: frozenset[str] = frozenset()
    """The subfolders whose names are not classes."""

    @classmethod
    def of(cls, images: ImageFiles, manifest: Manifest) -> "_KnownClasses":
        if isinstance(images, ListedImages):
            return cls(manifest)
        layout, subfolders = images.layout(), images.subfolders()
        naming = ClassNaming(layout.first_label if layout else 0, manifest.classes, "the model")
        unknown = {name for name in subfolders if _named(naming, name) not in manifest.classes}
        if len(unknown) < len(subfolders):  # Otherwise they are days, cameras or the like.
            unknown = {name for name in unknown if name.lower() in _UNSORTED}
        return cls(manifest, naming, frozenset(unknown))

    def label(self, item: Item) -> str:
        if item.label is None or item.label in self.no_class or not self.manifest.classes:
            return NO_CLASS
        if self.naming is None:
            return str(target_of(self.manifest).as_known(pa.array([item.label]), self.manifest)[0])
        try:
            return self.naming.of(item) or NO_CLASS
        except InputError:
            return str(item.label)


def _named(naming: ClassNaming, folder: str) -> str:
    try:
        return naming.named(folder, folder)
    except InputError:
        return folder


@dataclasses.dataclass(frozen=True)
class Batch:
    names: pa.Array
    """What identifies each input in the output: a key, a row number or a file."""
    values: dict[str, npt.NDArray[Any]]
    kept: dict[str, pa.Array]
    """The columns that are carried into the output, as text."""


@dataclasses.dataclass(frozen=True)
class Input:
    """Rows or images, as a model takes them."""

    heading: str
    batches: Iterator[Batch]
    warnings: list[str]
    """Grows as the batches are read."""
    profiles: Callable[[], Mapping[str, Profile]]
    """Profiles the columns of the batches that have been read so far."""


def open_input(
    place: str, data: Data, manifest: Manifest, key: str | None, keep: Sequence[str] = ()
) -> Input:
    if key or not manifest.key:
        return _opened(place, data, manifest, key or None, keep)
    try:
        return _opened(place, data, manifest, manifest.key, keep)
    except InputError:
        # A model needs no key. Any other problem with the file comes up again without one.
        found = _opened(place, data, manifest, None, keep)
        found.warnings.insert(0, f'{place} has no column "{manifest.key}", so rows are numbered.')
        return found


def _opened(
    place: str, data: Data, manifest: Manifest, key: str | None, keep: Sequence[str]
) -> Input:
    kept = tuple(name for name in dict.fromkeys(keep) if name != key)
    request = ColumnRequest(manifest.columns, key, label_optional=True, kept=kept)
    source = open_source(place, data, manifest, request)
    if source.images:
        heading, text = _text_of_images(source.images, key, kept)
        columns, size = [_IMAGE], _BATCH_IMAGES
    else:
        heading, text = key or "row", [*kept, *filter(None, [key])]
        columns, size = list(manifest.columns), _BATCH_ROWS
    warnings, profiler = list(source.notes), Profiler(manifest.columns)
    typed, numbered = [column.name for column in columns], not (key or source.images)
    read = stream.batches(source.files, typed, text, warnings.append, numbered)
    batches = _batches(read, size, columns, kept, profiler)
    # Reading the first batch now finds most bad input before the model is loaded.
    if (first := next(batches, None)) is None:
        raise InputError(f"{place}: there is nothing to score here. Check the path.")
    return Input(heading, itertools.chain([first], batches), warnings, profiler.profiles)


def _text_of_images(
    images: ImageFiles, key: str | None, kept: Sequence[str]
) -> tuple[str, list[str]]:
    """The output's heading, and the columns to carry into it, with the one under that heading last.

    A table's rows are identified by the key if it has one, and otherwise by its image column.
    """
    if not isinstance(images, ListedImages):
        if key or kept:
            raise InputError(
                f"{'--key' if key else '--keep'} names a column of a table. Images go by their "
                "files; leave it out."
            )
        return IMAGE_FILE, [IMAGE_FILE]
    if images.bad:
        raise InputError(images.bad[0].message)
    data = images.data
    key = key or (data.key if data.key and images.has(data.key) else None)
    names = images.header_name(key or data.image or "", "--key")
    return key or IMAGE_FILE, [*(images.header_name(name, "--keep") for name in kept), names]


def _batches(
    read: Iterable[pa.RecordBatch],
    size: int,
    columns: Sequence[Column],
    kept: Sequence[str],
    profiler: Profiler,
) -> Iterator[Batch]:
    for block in read:
        profiler.add(block)
        for start in range(0, len(block), size):
            *arrays, names = block.slice(start, size).columns
            values = {
                column.name: COLUMN_TYPES[column.type].to_numpy(array, column)
                for column, array in zip(columns, arrays, strict=False)
            }
            yield Batch(names, values, dict(zip(kept, arrays[len(columns) :], strict=True)))
