"""Images as rows: a column of encoded images, beside their file, label, size and format."""

import dataclasses
import functools
import hashlib
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import threads
from tidegate.columns import pictures
from tidegate.records.dataset import GROUP, IMAGE, IMAGE_FILE, IMAGE_LABEL, NO_CLASS, Split
from tidegate.records.seen_rows import Ids
from tidegate.sources.formats.layout import BadRow
from tidegate.sources.images.folders import ImageFiles, Item
from tidegate.sources.reader import FileRole, Rows

_FILES_PER_PART = 2048
_BLOCK_IMAGES, _BLOCK_BYTES = 512, 8 << 20


class ImageEntry(NamedTuple):
    """What an image is sorted and counted by. Shards hold images in this order."""

    digest: bytes
    """The SHA-256 of the original bytes."""
    label: str
    """`NO_CLASS` in a regression."""
    name: str
    split: Split


class Decoded(NamedTuple):
    item: Item
    """Without its content."""
    entry: ImageEntry
    picture: pictures.Picture


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageRows(Rows):
    images: list[Decoded]
    for_gate: dict[str, pa.Array]
    """The columns that only eval examples keep."""

    @property
    def ids(self) -> Ids:
        return np.frombuffer(b"".join(image.entry.digest[:8] for image in self.images), "<u8")

    def stored(self) -> pa.Table:
        """The columns of the stored examples, with null for those that an image's split omits."""
        is_eval = pa.array([image.entry.split == "eval" for image in self.images])
        columns = {name: pc.if_else(is_eval, each, None) for name, each in self.for_gate.items()}
        columns |= self.typed
        if GROUP in columns:
            columns[GROUP] = pc.if_else(is_eval, None, columns[GROUP])
        return pa.table(columns)


class ImageReader:
    """Reads images as a client would send them. A subclass labels them, or trains on some."""

    def label(self, item: Item) -> str:
        return NO_CLASS

    def split(self, item: Item, digest: bytes, role: FileRole) -> Split:
        return "eval"

    def picture(self, content: bytes, split: Split) -> pictures.Picture:
        return pictures.for_serving(content)

    def decode(self, item: Item, role: FileRole = "eval") -> Decoded | BadRow:
        if item.problem:
            return _bad_row(item, item.problem, "Correct or remove the row")
        try:
            digest = hashlib.sha256(item.content).digest()
            entry = ImageEntry(digest, self.label(item), item.name, self.split(item, digest, role))
            picture = self.picture(item.content, entry.split)
        except pictures.BadImageError as error:
            return _bad_row(item, str(error), "Replace or remove it")
        return Decoded(dataclasses.replace(item, content=b""), entry, picture)

    def rows(
        self, source: ImageFiles, items: Iterable[Item], role: FileRole
    ) -> Generator[ImageRows, None, None]:
        """Decodes the `items` of a source into blocks, in order."""
        good: list[Decoded] = []
        bad: list[BadRow] = []
        size, decode = 0, functools.partial(self.decode, role=role)
        for result in threads.in_order(decode, items, lambda item: len(item.content)):
            if isinstance(result, BadRow):
                bad.append(result)
            else:
                good.append(result)
                size += len(result.picture.content)
            if len(good) + len(bad) == _BLOCK_IMAGES or size >= _BLOCK_BYTES:
                yield _rows(source, good, bad)
                good, bad, size = [], [], 0
        if good or bad:
            yield _rows(source, good, bad)

    def parts(self, source: ImageFiles, role: FileRole = "eval") -> list["ImagePart"]:
        step = 1 if source.sharded else _FILES_PER_PART
        return [
            ImagePart(role, f"{role}-{start}", source.part(slice(start, start + step)), self)
            for start in range(0, len(source.paths), step)
        ]


@dataclasses.dataclass(frozen=True)
class ImagePart:
    """As many images as one worker reads."""

    role: FileRole
    name: str
    source: ImageFiles
    reader: ImageReader

    @property
    def path(self) -> str:
        return self.source.folder

    def parts(self) -> list["ImagePart"]:
        return [self]

    def rows(self) -> Iterator[ImageRows]:
        # The next block is decoded while this one is written or scored.
        return threads.ahead(self.reader.rows(self.source, self.source.items(), self.role))


def _bad_row(item: Item, problem: str, cure: str) -> BadRow:
    return BadRow(path=item.place, line=0, message=f"{item.place}: {problem}.", cure=cure)


def _rows(source: ImageFiles, images: list[Decoded], bad: list[BadRow]) -> ImageRows:
    typed = {
        IMAGE: pa.array([image.picture.content for image in images], pa.large_binary()),
        IMAGE_FILE: pa.array([image.entry.name for image in images], pa.string()),
        IMAGE_LABEL: pa.array([image.entry.label or None for image in images], pa.string()),
        **pictures.described([image.picture for image in images]),
    }
    listing = source.listing([image.item for image in images])
    return ImageRows(
        typed | listing.numbers,
        listing.text,
        np.arange(len(images)),
        bad,
        notes=[],
        images=images,
        for_gate=listing.for_gate,
    )
