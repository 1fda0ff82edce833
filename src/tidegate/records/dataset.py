"""What ExampleGen writes, and so what every later step may rely on.

    <examples>/dataset.json       a `Dataset`
    <examples>/Split-<split>/*    TFRecords of tf.Example, uncompressed; never holds pixels
    <examples>/Pixels-<split>/*   images only: the same examples with their `image`
    <examples>/Arrow-<split>/*    tables only: a copy of each shard, which is quicker to read
    <examples>/Ids-<split>/*      for each shard, the ids of its rows (see seen_rows.py)

A table's example has one feature per column, named as in the config: one float for a
number, the weight or the label of a regression, and one UTF-8 string for a category, a text, a
date (ISO 8601), a class or the key. A missing value is a feature that is absent or empty. The
eval split also carries the file's other columns as text, for slices and for a served model that
reads them, and in a regression its `REMAINDER`. Where whole groups are held out, the other two
splits carry `GROUP`. Where the newest rows are, each row of `data.train` carries `TIME`.
Where the History step made the rows of entities, each carries `ENTITY`.

A number that float32 would blur is stored twice: see `Column.exact_name`.

An image's example has `label`, `file`, `format` (strings), `height` and `width` (floats).
With `image` comes `stored_shape`: two integers, its rows and columns as it is encoded there.
Eval images are stored as the user gave them, so that the gate sees what a client sends.
"""

import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Final, Literal

from typing_extensions import Self

from tidegate import files
from tidegate.records.base import Record, Value
from tidegate.records.forecast import Forecasting
from tidegate.records.history import MadeTable
from tidegate.wording import count

Kind = Literal["table", "images"]
Split = Literal["train", "validation", "eval"]
Stored = Literal[Split, "gap"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Clock = Literal["h:m", "m:s"]
Precision = Literal["float32", "float64"]
Task = Literal["classification", "regression"]

KIND_NOUNS: Final = {"table": "a table", "images": "images"}
"""As in "the model reads a table"."""
TYPE_NAMES: Final = ("number", "date", "text", "category")
"""The keys of `COLUMN_TYPES`, which records and the config lie too low to import."""
if TYPE_CHECKING:
    TypeName = str
else:
    TypeName = Literal[TYPE_NAMES]

SPLITS: Final[tuple[Split, ...]] = ("train", "validation", "eval")
GAP: Final = "gap"
"""Rows whose outcome was not yet known where the next split begins. Only a refit learns them."""
IMAGE, IMAGE_SHAPE, IMAGE_LABEL, IMAGE_FILE = "image", "stored_shape", "label", "file"
GROUP = " group"
"""A float that is equal within a group. No column has the name, since headers are trimmed."""
ENTITY = " entity"
"""A float that is a hash of the row's entity."""
TIME = (" day", " second")
"""Two floats, since one would be too coarse: the day from 1970, and the second of that day."""
REMAINDER = " remainder"
"""A float: what a numeric label lost in becoming a float32. Near 1.7e9 that is up to 64."""
NO_CLASS = ""
"""What the examples of a regression are counted under."""

# Compared with trimmed, lower-case text. The reader and the exported graph share this list.
MISSING_MARKERS: Final = ("", "na", "n/a", "null", "nan", "?", "#n/a")

FIRST_YEAR = 1969
"""A year of two digits lies in the century from here on, as in POSIX, unless a column says."""
OWN_CLOCKS, NO_ZONE = "local", "unknown"

_RARE_NEGATIVES = 0.005


class Column(Value):
    name: str
    type: TypeName
    also: TypeName | None = None
    """A second type that the model reads it as. It is stored and sent as the first."""
    date_order: DateOrder | None = None
    """How the training data spelt its dates, where that is known."""
    missing: tuple[str, ...] = ()
    """More spellings of a missing number or date."""
    rare_missing: tuple[str, ...] = ()
    """And those that under five rows had. Only the reader knows them, and no export."""
    not_missing: tuple[str, ...] | None = None
    """Spellings such as NA that are values of this category. None where nothing has decided it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of the training data."""
    separator: str | None = None
    """Of the file that had that mark. A file with another may have another mark."""
    is_fixed: bool = False
    """Whether a setting gave `decimal` or `date_order`, so that no file can show otherwise."""
    optional: bool = False
    """Whether a file may lack the column, which is then missing in all its rows."""
    suffixes: dict[str, float] = {}
    """What may follow a number, such as "K" or "kg", and what each multiplies it by."""
    verbatim: bool = False
    """Whether 3.0 and 3 are two values of this category."""
    is_boolean: bool = False
    """Whether this category is true or false, so that 1 and 0 are those."""
    zone: str | None = None
    """The model reads the clocks of this zone, and times with an offset are moved to it. With
    `NO_ZONE` they are refused. With `OWN_CLOCKS`, or in an older model, they stay as written."""
    first_year: int = FIRST_YEAR
    epoch: int | None = None
    """For dates that are counts since 1970, the ticks in a second."""
    clock: Clock | None = None
    """For numbers that are times of day or durations, the units of 12:30."""
    precision: Precision | None = None
    is_operand: bool = False
    """Whether a feature is computed from it."""
    centre: float | None = None
    """For a number that is a float64: what is taken off it before it becomes a float32."""

    @property
    def exact_name(self) -> str | None:
        """A tf.Example has no float64, so the feature of this name has such a number as text."""
        return None if self.centre is None else f"{self.name} (exact)"

    def __hash__(self) -> int:
        return hash(self.name)  # The default would fail on `suffixes`.


class Repeats(Value):
    """Rows that are equal in every column, the label too. Past a million rows, estimates."""

    rows: int
    """Of `data.train`."""
    repeated: int
    """Those that equal an earlier one."""
    with_twin: int
    """Those that equal any other. So, by chance, would the same share of fresh rows."""
    copies: int
    """The repeats beyond what a table gives whose rows are equal only by chance."""
    eval_in_train: int
    """Eval examples that equal one of train or validation."""

    @property
    def copied_share(self) -> float:
        """A table of a few coarse columns repeats itself by chance. Those rows do not count."""
        return self.copies / self.rows


class DateSpan(Value):
    column: str
    first: str
    last: str


class Spread(Value):
    """Where the labels of a regression lie, from before they were rounded to float32."""

    size: int
    mean: float
    deviation: float
    """The standard deviation of these values themselves, as NumPy's `std` gives it."""
    minimum: float
    maximum: float
    negatives: int = 0

    @property
    def stops_at_zero(self) -> bool:
        """Whether no label is below 0, but for a few such as refunds among sales."""
        is_rare = 0 < self.negatives <= _RARE_NEGATIVES * self.size
        return self.minimum >= 0 or (is_rare and self.mean > 0)

    @classmethod
    def of(cls, values: Any) -> Self:
        """Of a NumPy array of float64 that is not empty."""
        return cls(
            size=len(values),
            mean=values.mean(),
            deviation=values.std(),
            minimum=values.min(),
            maximum=values.max(),
            negatives=(values < 0).sum(),
        )

    @classmethod
    def joined(cls, spreads: Iterable["Spread | None"]) -> Self | None:
        """From the parts' means, since a sum of squares would lose a small spread far from 0."""
        if not (parts := [part for part in spreads if part]):
            return None
        size = sum(part.size for part in parts)
        mean = math.fsum(part.size * part.mean for part in parts) / size
        squares = math.fsum(p.size * (p.deviation**2 + (p.mean - mean) ** 2) for p in parts)
        return cls(
            size=size,
            mean=mean,
            deviation=math.sqrt(squares / size),
            minimum=min(part.minimum for part in parts),
            maximum=max(part.maximum for part in parts),
            negatives=sum(part.negatives for part in parts),
        )


class WildLabel(Value):
    """A value of a regression's label that lies so far out that it outweighs all others."""

    place: str
    """The first row that has it."""
    value: float
    rows: int
    rest: tuple[float, float]
    """The range of the labels that are not wild."""

    @property
    def sentence(self) -> str:
        more = f", here and in {count(self.rows - 1, 'more row')}," if self.rows > 1 else ""
        return (
            f"{self.place}: the label {self.value:.15g}{more} would outweigh all others, which "
            f"run from {self.rest[0]:.15g} to {self.rest[1]:.15g}."
        )


class Dataset(Record):
    FILE: ClassVar[str] = "dataset.json"

    kind: Kind
    task: Task = "classification"
    label: str
    key: str | None = None
    weight: str | None = None
    columns: tuple[Column, ...]
    """A table's raw columns that features read; for images, their size and format."""
    counts: dict[Split, dict[str, int]]
    """Examples of each class in each split. Those of a regression are all of `NO_CLASS`."""
    spread: Spread | None = None
    """Of the label in the training split, in a regression."""
    wild_labels: tuple[WildLabel, ...] = ()
    classes: tuple[str, ...] | None = None
    """All classes in output order, where the config declares them."""
    positive: str | None = None
    """The class that precision, recall and F1 are about: `data.positive`, or the rarer of two."""
    warnings: tuple[str, ...] = ()
    dates: DateSpan | None = None
    """Of `data.train`, where its newest rows are held out."""
    grouped: bool = False
    """Whether rows have a `GROUP`: one that is held out whole or, with a horizon, their time."""
    folds_by_entity: bool = False
    """Whether that `GROUP` is their entity instead."""
    horizon: float = 0
    """In seconds. A row may be learnt from only this long before any that is tested on."""
    gap: dict[str, int] = {}
    """Examples of each class in `GAP`."""
    forecast: Forecasting | None = None
    made: MadeTable | None = None
    """Of the History step, if that made the table."""
    id_columns: tuple[str, ...] | None = None
    """What the rows' ids are hashes of, beside the label. None if they have no ids."""
    repeats: Repeats | None = None

    @property
    def has_images(self) -> bool:
        return self.kind == "images"

    @property
    def by_time(self) -> bool:
        return self.dates is not None

    @property
    def label_column(self) -> Column:
        """As examples store it."""
        return Column(name=self.label, type="number" if self.task == "regression" else "category")

    @property
    def described_columns(self) -> list[Column]:
        """What a model learns from: never the key, the eval file's other columns, or pixels."""
        weight = [Column(name=self.weight, type="number")] if self.weight else []
        return [*self.columns, self.label_column, *weight]

    def size(self, split: Split) -> int:
        return sum(self.counts.get(split, {}).values())

    def shards(self, examples: str, split: Stored) -> list[str]:
        """The files that hold all that a model needs of a split."""
        folder = pixels_folder if self.has_images else split_folder
        return files.walk(folder(examples, split))


def split_folder(examples: str, split: Stored) -> str:
    return os.path.join(examples, f"Split-{split}")


def pixels_folder(examples: str, split: Stored) -> str:
    return os.path.join(examples, f"Pixels-{split}")


class ColumnSurvey(Value):
    name: str
    type: str
    missing: int
    distinct: int
    mean: float | None = None


class Survey(Value):
    """What `tidegate check` found, as its JSON spells it."""

    rows: dict[str, int]
    """Under "train" and "eval": the files as given, before any cut."""
    task: Task = "classification"
    labels: dict[str, int]
    """The rows of each class. A regression has none."""
    spread: Spread | None = None
    """Of the label of a regression."""
    columns: tuple[ColumnSurvey, ...]
    warnings: tuple[str, ...] = ()
