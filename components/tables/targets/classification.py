"""A label of classes, which is read as a category."""

from collections import Counter
from collections.abc import Iterator, Mapping

import pyarrow as pa

from tidegate.columns import values
from tidegate.components.tables.inference import labels
from tidegate.config import Data
from tidegate.records.dataset import Column, Spread
from tidegate.wording import quote


def column(name: str, data: Data) -> Column:
    kept = data.label_not_missing
    return Column(name=name, type="category", not_missing=kept, is_fixed=kept is not None)


def spellings(label: pa.Array) -> pa.Array:
    return label


def spread(label: pa.Array) -> None:
    return None


def stored(label: pa.Array, class_of: Mapping[str, str]) -> pa.Array:
    return values.each(label, class_of.__getitem__, pa.string())


def for_gate(label: pa.Array) -> dict[str, pa.Array]:
    return {}


def refuse_unlearnable(place: str, counts: Counter[str], spread: Spread | None) -> None:
    labels.refuse_unlearnable(place, counts)


def notes(data: Data, counts: Counter[str], spread: Spread | None) -> Iterator[str]:
    if "task" not in data.model_fields_set and labels.are_many_numbers(counts):
        yield (
            f"The {len(counts):,} numbers in {quote(data.label or '')} are taken for classes. If "
            "they are a quantity, set data.task: regression."
        )
