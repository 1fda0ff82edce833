"""What ExampleGen writes, and so what every later step may rely on.

    <examples>/dataset.json       a `Dataset`
    <examples>/Split-<split>/*    TFRecords of tf.Example, uncompressed; never holds pixels
    <examples>/Pixels-<split>/*   images only: the same examples with their `image`

A table's example has one feature per column, named as in the config: one float for a
number or the weight, and one UTF-8 string for a category, a date (ISO 8601), the label or
the key. A missing value is a feature that is absent or empty. The eval split also carries
the file's other columns as text, for slices and for a served model that reads them.

An image's example has `label`, `file`, `format` (strings), `height` and `width` (floats).
With `image` comes `stored_shape`: two integers, its rows and columns as it is encoded there.
Eval images are stored as the user gave them, so that the gate sees what a client sends.
"""

import os
from typing import ClassVar, Final, Literal

from tidegate import files
from tidegate.records.base import Record, Value
from tidegate.seams.data_kinds import DATA_KINDS
from tidegate.seams.data_kinds import Kind as Kind
from tidegate.seams.feature_types import ColumnType as ColumnType

Split = Literal["train", "validation", "eval"]
DateOrder = Literal["dmy", "mdy", "ymd"]

SPLITS: Final[tuple[Split, ...]] = ("train", "validation", "eval")
IMAGE, IMAGE_SHAPE, IMAGE_LABEL, IMAGE_FILE = "image", "stored_shape", "label", "file"

# Compared with trimmed, lower-case text. The reader and the exported graph share this list.
MISSING_MARKERS: Final = ("", "na", "n/a", "null", "nan", "?", "#n/a")


class Column(Value):
    name: str
    type: ColumnType
    date_order: DateOrder | None = None
    """How the training data spelt its dates, where that is known."""


class Dataset(Record):
    FILE: ClassVar[str] = "dataset.json"

    kind: Kind
    label: str
    key: str | None = None
    weight: str | None = None
    columns: tuple[Column, ...]
    """A table's raw columns that features read; for images, their size and format."""
    counts: dict[Split, dict[str, int]]
    """Examples of each class in each split."""
    classes: tuple[str, ...] | None = None
    """All classes in output order, where the config declares them."""
    positive: str | None = None
    """The class that precision, recall and F1 are about: `data.positive`, or the rarer of two."""
    warnings: tuple[str, ...] = ()

    def size(self, split: Split) -> int:
        return sum(self.counts.get(split, {}).values())

    def shards(self, examples: str, split: Split) -> list[str]:
        """The files that hold all that a model needs of a split."""
        folder = pixels_folder if DATA_KINDS[self.kind].payload else split_folder
        return files.walk(folder(examples, split))


def split_folder(examples: str, split: Split) -> str:
    return os.path.join(examples, f"Split-{split}")


def pixels_folder(examples: str, split: Split) -> str:
    return os.path.join(examples, f"Pixels-{split}")
