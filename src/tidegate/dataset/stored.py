"""A stored split's examples, read back as columns of raw values.

A column is floats with NaN for missing, or objects: bytes, with b"" for missing.
"""

import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from tidegate import names
from tidegate.columns.values import Values
from tidegate.dataset import shards
from tidegate.records.dataset import (
    ENTITY,
    IMAGE,
    IMAGE_FILE,
    IMAGE_SHAPE,
    REMAINDER,
    TIME,
    Column,
    Dataset,
    Split,
    Stored,
    TypeName,
)
from tidegate.records.evaluation import SplitKind
from tidegate.spellings import DAY

# Decoded, a batch of photos is hundreds of times the size of its records.
_IMAGES_PER_BATCH = 32
_MAX_OUTPUTS_PER_BATCH = 1 << 21
_MOST_SHARDS_SAMPLED = 8


@dataclasses.dataclass(frozen=True)
class StoredSplit:
    dataset: Dataset
    shards: tuple[str, ...]

    @classmethod
    def of(cls, examples: str, split: Stored = "eval") -> "StoredSplit":
        dataset = Dataset.load(examples)
        return cls(dataset, tuple(dataset.shards(examples, split)))

    @property
    def kind(self) -> SplitKind:
        return "date" if self.dataset.by_time else "group" if self.dataset.grouped else "random"

    @property
    def types(self) -> dict[str, TypeName]:
        """The columns that ExampleGen typed. Any other is text as the file spelt it."""
        dataset = self.dataset
        named = (dataset.key, IMAGE, IMAGE_FILE) if dataset.has_images else (dataset.key,)
        types: dict[str, TypeName] = {name: "category" for name in named if name}
        if dataset.weight:
            types[dataset.weight] = "number"
        return types | {
            column.name: column.type for column in (dataset.label_column, *dataset.columns)
        }

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns that `actual` needs."""
        return (self.dataset.label, REMAINDER) if self.dataset.spread else (self.dataset.label,)

    def actual(self, columns: Mapping[str, Values]) -> Values:
        """A batch's labels. A regression's are as exact as the file had them, not float32."""
        label = columns[self.dataset.label]
        if REMAINDER in columns:
            return label.astype(float) + np.nan_to_num(columns[REMAINDER])
        return label

    def columns(self, wanted: Collection[str]) -> list[str]:
        """The columns that hold any value. Reads only until it has met all of `wanted`."""
        found = set(self.types)
        decoder = ExamplesToRecordBatchDecoder()
        most = _IMAGES_PER_BATCH if self.dataset.has_images else 1024
        batches = (batch for shard in self.shards for batch in shards.read(shard, most))
        while len(names.match(wanted, list(found))) < len(wanted):
            if (records := next(batches, None)) is None:
                break
            batch = decoder.DecodeBatch(records)
            for name, lists in zip(batch.schema.names, batch.columns, strict=True):
                if not pa.types.is_null(lists.type) and len(lists.flatten()):
                    found.add(name)
        own = {ENTITY, REMAINDER, *TIME, IMAGE_SHAPE, IMAGE if self.dataset.has_images else None}
        return sorted(found - own - {column.exact_name for column in self.dataset.columns})

    def read(self, shard: str, wanted: Collection[str], width: int) -> Iterator[dict[str, Values]]:
        """Batches of the named columns, small enough to hold `width` numbers for each row."""
        types = self.types | dict.fromkeys((REMAINDER, *TIME), "number")
        known = {column.name: column for column in self.dataset.columns}
        columns = [known.get(n) or Column(name=n, type=types.get(n, "category")) for n in wanted]
        most = _IMAGES_PER_BATCH if self.dataset.has_images else shards.BATCH_ROWS
        most = max(1, min(most, _MAX_OUTPUTS_PER_BATCH // width))
        for batch in shards.read_columns(shard, columns, most):
            yield dict(zip(batch.schema.names, map(_values_of, batch.columns), strict=True))

    def sample(self, wanted: Collection[str], width: int, most: int) -> Iterator[dict[str, Values]]:
        """The first examples of a few shards, evenly spaced. `wanted` includes the label."""
        paths = self.shards[:: len(self.shards) // (_MOST_SHARDS_SAMPLED + 1) + 1]
        for done, shard in enumerate(paths):
            quota = math.ceil(most / (len(paths) - done))
            for batch in self.read(shard, wanted, width):
                if not (taken := min(quota, len(batch[self.dataset.label]))):
                    break
                quota, most = quota - taken, most - taken
                yield {name: values[:taken] for name, values in batch.items()}


@dataclasses.dataclass(frozen=True)
class DatedRows:
    """A sample of a table that is cut by date."""

    columns: Mapping[str, Values]
    times: npt.NDArray[np.float64]
    share: float = 1
    """Of the rows of each split that was sampled."""

    @classmethod
    def sampled(
        cls, examples: str, splits: Sequence[Split], wanted: Collection[str], most: float
    ) -> "DatedRows":
        dataset = Dataset.load(examples)
        wanted = dict.fromkeys([dataset.label, *wanted, *TIME])
        share = min(1, most / sum(map(dataset.size, splits)))
        # Shards differ in size, so an even quota for each would miss rows of a small table.
        asked = share if share < 1 else _MOST_SHARDS_SAMPLED
        batches = [
            batch
            for split in splits
            for rows in [math.ceil(asked * dataset.size(split))]
            for batch in StoredSplit.of(examples, split).sample(wanted, 1, rows)
        ]
        columns = {name: np.concatenate([batch[name] for batch in batches]) for name in wanted}
        return cls(columns, times(columns), share)


def times(columns: Mapping[str, Values]) -> npt.NDArray[np.float64]:
    """In seconds, of a batch that was read with `TIME`. NaN for a row that has no date."""
    day, second = (columns[name].astype(float) for name in TIME)
    return day * DAY + second


def distinct(values: Values) -> tuple[list[str], npt.NDArray[np.int32]]:
    """A text column's distinct values, and each row's index among them."""
    encoded = pc.dictionary_encode(pa.array(values, pa.large_binary()))
    texts = [value.decode(errors="replace") for value in encoded.dictionary.to_pylist()]
    return texts, encoded.indices.to_numpy()


def _values_of(lists: pa.Array) -> Values:
    kind = lists.type.value_type
    missing, dtype = (
        (np.nan, kind.to_pandas_dtype()) if pa.types.is_floating(kind) else (b"", object)
    )
    values: Values = np.full(len(lists), missing, dtype)
    rows = pc.list_parent_indices(lists).to_numpy()
    values[rows] = lists.flatten().to_numpy(zero_copy_only=False)
    return values
