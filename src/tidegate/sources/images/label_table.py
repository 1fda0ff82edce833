"""Images that are listed in a table of any format, one in each row."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files, names
from tidegate.config import Data
from tidegate.config.data import CELL
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import (
    GROUP,
    IMAGE,
    IMAGE_FILE,
    IMAGE_LABEL,
    IMAGE_SHAPE,
    SPLITS,
)
from tidegate.sources import reader, table_files
from tidegate.sources.formats.layout import BadRow, Span
from tidegate.sources.images import folders
from tidegate.sources.images.folders import IMAGE_NAME, ImageFiles, Item, Listing
from tidegate.sources.reader import ColumnRequest, Table
from tidegate.targets import TARGETS
from tidegate.wording import quote, some

WEIGHT = "weight"
# The features of every image's example. A column of the same name is left out.
_TAKEN = {IMAGE, IMAGE_FILE, IMAGE_LABEL, IMAGE_SHAPE, "height", "width", "format"}
# The names in a header are trimmed, so these cannot clash with a user's column.
_DERIVED = (" place", " path", " cell", " label", " class", " weight", " by", " split", GROUP)
_PLACE, _PATH, _CELL, _LABEL, _CLASS, _WEIGHT, _SPLIT_BY, _SPLIT, _ = _DERIVED
_ROWS_AT_ONCE = 1024
_TRIED_CELLS, _MOST_FOLDERS, _DEEPEST = 8, 64, 2
_SUFFIXES = ("", ".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".PNG", ".tif", ".tiff", ".bmp", ".webp")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListedImages(ImageFiles):
    rows: pa.Table
    """The table's own columns as text, and the derived ones."""
    data: Data

    def part(self, chosen: slice) -> "ListedImages":
        # A slice would take all the rows with it to a worker.
        rows = self.rows.take(np.arange(len(self.paths))[chosen])
        return dataclasses.replace(self, paths=self.paths[chosen], rows=rows, bad=())

    def items(self) -> Iterator[Item]:
        rows = self.rows.drop(self._own_columns).to_batches(_ROWS_AT_ONCE)
        for number, row in enumerate(row for batch in rows for row in batch.to_pylist()):
            yield _item(number, row)

    def listing(self, items: Sequence[Item]) -> Listing:
        rows = self.rows.take(pa.array([item.row for item in items], pa.int64()))
        held = {name: rows[name].combine_chunks() for name in rows.column_names}
        text = {name: held[name] for name in self._own_columns}
        taken = _TAKEN | {WEIGHT} if self.data.weight else _TAKEN
        for_gate = {
            name: pc.if_else(pc.equal(cells, ""), None, cells)
            for name, cells in text.items()
            if name not in taken
        }
        if _LABEL in held:
            for_gate |= TARGETS[self.data.task].for_gate(held[_LABEL])
        numbers = {
            stored: held[name]
            for stored, name in ((IMAGE_LABEL, _LABEL), (WEIGHT, _WEIGHT), (GROUP, GROUP))
            if name in held and pa.types.is_floating(held[name].type)
        }
        return Listing(text, numbers, for_gate)

    def subfolders(self) -> Counter[str]:
        return Counter(self.rows[_CLASS].drop_null().to_pylist())

    def estimated_bytes(self) -> int:
        sample = self.paths[:: len(self.paths) // 64 + 1]
        return sum(map(files.size, filter(files.is_file, sample))) * len(self.paths) // len(sample)

    @property
    def labels(self) -> pa.Array:
        """As parsed by the table reader."""
        return self.rows[_LABEL].combine_chunks()

    @property
    def split_by(self) -> pa.Array:
        return self.rows[_SPLIT_BY].combine_chunks()

    def has(self, column: str) -> bool:
        return bool(names.match([column], self._own_columns))

    def header_name(self, column: str, setting: str) -> str:
        return _header_name(self.folder, column, self._own_columns, setting)

    def with_classes(self, class_of: Mapping[str, str]) -> "ListedImages":
        """A spelling that `class_of` lacks is a class of its own."""
        classes: list[str | None] = [None] * len(self.paths)
        if _LABEL in self.rows.column_names:
            spellings = TARGETS[self.data.task].spellings(self.labels)
            classes = pc.if_else(self.labels.is_valid(), spellings, None).to_pylist()
        named = pa.array([each and class_of.get(each, each) for each in classes], pa.string())
        return dataclasses.replace(self, rows=self.rows.append_column(_CLASS, named))

    def with_splits(self, splits: pa.Array, groups: pa.Array | None = None) -> "ListedImages":
        """Each is an index into `SPLITS`, or null where the image's content is to decide."""
        rows = self.rows.append_column(_SPLIT, splits)
        rows = rows if groups is None else rows.append_column(GROUP, groups)
        return dataclasses.replace(self, rows=rows)

    @property
    def _own_columns(self) -> list[str]:
        return [name for name in self.rows.column_names if name not in _DERIVED]


def is_table(source: str, data: Data) -> bool:
    """Whether the input of `predict` or `monitor` is like the training data, or is images."""
    return data.image is not None and not folders.looks_like_images(source)


def image_files(data: Data) -> dict[str, list[str]]:
    """The listed image files that exist, for the digest of the data."""
    tables = [*data.sources, *filter(None, [data.eval])]
    named = (path for table in tables for path in read(table, data, ColumnRequest(())).paths)
    found = list(filter(files.is_file, dict.fromkeys(named)))
    return {"data.image": found} if found else {}


def to_score(source: str, data: Data, labelled: bool = True) -> ListedImages:
    """A row, or the whole table, may lack the label."""
    request = ColumnRequest((), label=data.label if labelled else None, label_optional=True)
    return read(source, data, request).with_classes({})


def read(source: str, data: Data, request: ColumnRequest) -> ListedImages:
    parts: list[pa.Table] = []
    bad: list[BadRow] = []
    notes: list[str] = []
    for path in table_files.paths(source):
        table = Table.open(path, data, request)
        column = _header_name(path, data.image or "", table.layout.names, "data.image")
        roles = {_LABEL: request.label, _WEIGHT: request.weight, _SPLIT_BY: data.split_by}
        for rows in table.read(Span()):
            cells = rows.text[column].fill_null("").to_pylist()
            if cells and not parts:
                _refuse_wrong_folder(path, cells, data)
            own = {
                _PLACE: [table.layout.place(line) for line in rows.lines.tolist()],
                _PATH: [cell and path_of(path, cell, data.image_path) for cell in cells],
                _CELL: cells,
            }
            typed = {role: rows.typed[name] for role, name in roles.items() if name in rows.typed}
            parts += [pa.table(rows.text | own | typed)] if cells else []
            bad += [r.model_copy(update={"message": f"{r.message} {r.cure}."}) for r in rows.bad]
            notes += rows.notes
    if not parts:
        raise InputError(bad[0].message) if bad else reader.no_rows(source)
    whole = pa.concat_tables(parts, promote=True).combine_chunks()
    paths, unique_notes = whole[_PATH].to_pylist(), tuple(dict.fromkeys(notes))
    return ListedImages(source, paths, False, bad=bad, notes=unique_notes, rows=whole, data=data)


def _header_name(path: str, name: str, present: Sequence[str], setting: str) -> str:
    if found := names.match([name], present):
        return found[name]
    hint = did_you_mean(name, present) or f" It has {some(present, 20)}."
    raise InputError(
        f"{path}: there is no column {quote(name)}.{hint}\nCorrect {setting}, or the file."
    )


def _refuse_wrong_folder(table: str, cells: list[str], data: Data) -> None:
    """Raises one error that suggests `data.image_path`, instead of one for each row."""
    first = path_of(table, cells[0], data.image_path)
    if files.is_file(first) or (guess := guess_pattern(table, cells)) is None:
        return
    if guess != data.image_path:
        raise InputError(
            f"{table}: there is no file {first}, but the images seem to be near.\n"
            f"Set data.image_path to {quote(guess)}."
        )


def _item(number: int, row: dict[str, Any]) -> Item:
    content, problem = b"", None if row[_PATH] else "the cell that names the image is empty"
    try:
        content = files.read(row[_PATH]) if row[_PATH] else b""
    except FileNotFoundError:
        problem = f"there is no file {row[_PATH]}"
    except (OSError, ValueError) as error:
        problem = f"{row[_PATH]} cannot be read: {getattr(error, 'strerror', None) or error}"
    return Item(
        place=row[_PLACE] if problem else f"{row[_PLACE]} ({row[_CELL]})",
        name=row[_CELL],
        content=content,
        label=row[_CLASS],
        problem=problem,
        split=None if row.get(_SPLIT) is None else SPLITS[row[_SPLIT]],
        row=number,
    )


def path_of(table: str, cell: str, pattern: str = CELL) -> str:
    """A table that was written on Windows has backslashes."""
    path = pattern.replace(CELL, cell).replace("\\", "/")
    if files.is_remote(path):
        return path
    return os.path.join(os.path.dirname(table), path.removeprefix("./"))


def guess_pattern(table: str, cells: Sequence[str]) -> str | None:
    """The `data.image_path` that finds most of a few cells' images, near a local table."""
    tried = [cell for cell in cells[:: len(cells) // _TRIED_CELLS + 1] if cell]
    near = [""] if files.is_remote(table) else _folders(os.path.dirname(table) or ".")
    # `test.csv` means `test/1.jpg`, though there is a `train/1.jpg` too.
    stem = os.path.basename(table).partition(".")[0].lower()
    near.sort(key=lambda folder: stem not in folder.lower())
    suffixes = _SUFFIXES[:1] if all(map(IMAGE_NAME.search, tried)) else _SUFFIXES
    found = Counter(
        pattern
        for pattern in (f"{folder}{CELL}{suffix}" for folder in near for suffix in suffixes)
        for path in (path_of(table, cell, pattern) for cell in tried)
        if IMAGE_NAME.search(path) and files.is_file(path)
    )
    return next((pattern for pattern, n in found.most_common(1) if n > len(tried) / 2), None)


def _folders(root: str) -> list[str]:
    """The folder itself and the first few below it, each ending in a slash."""
    found = [""]
    for folder in found:
        if folder.count("/") < _DEEPEST and os.access(os.path.join(root, folder), os.R_OK):
            with os.scandir(os.path.join(root, folder)) as entries:
                inside = sorted(e.name for e in entries if e.is_dir() and e.name[0] != ".")
            found += [f"{folder}{name}/" for name in inside[: _MOST_FOLDERS - len(found)]]
    return found
