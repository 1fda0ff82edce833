"""A label that is a quantity, which is read as any column of numbers is."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.dataset import NO_CLASS, REMAINDER, Column, Spread
from tidegate.wording import quote

# Rounding to steps of this share of the deviation costs a thousandth of the variance.
_COARSE = 0.1


def column(name: str, data: Data) -> Column:
    return Column(name=name, type="number", suffixes=data.label_suffixes)


def spellings(label: pa.Array) -> pa.Array:
    return pa.repeat(NO_CLASS, len(label))


def spread(label: pa.Array) -> Spread:
    return Spread.of(label.to_numpy())


def stored(label: pa.Array, class_of: Mapping[str, str]) -> pa.Array:
    return label


def for_gate(label: pa.Array) -> dict[str, pa.Array]:
    rounded = label.cast(pa.float32(), safe=False).cast(pa.float64())
    return {REMAINDER: pc.subtract(label, rounded)}


def refuse_unlearnable(place: str, counts: Counter[str], spread: Spread | None) -> None:
    assert spread is not None
    if spread.minimum == spread.maximum:
        raise InputError(
            f"{place}: the label is {spread.minimum:.15g} in every row.\n"
            "Add rows with other values, or correct data.label."
        )
    if spread.maximum - spread.minimum < _step(spread):
        raise InputError(
            f"{place}: the label runs from {spread.minimum:.15g} to {spread.maximum:.15g}, and a "
            f"model answers in float32, which has steps of {_step(spread):g} there.\n"
            f"Subtract {spread.minimum:.15g} from the column."
        )


def notes(data: Data, counts: Counter[str], spread: Spread | None) -> Iterator[str]:
    if spread and _step(spread) > _COARSE * spread.deviation:
        yield (
            f"A model answers in float32, which has steps of {_step(spread):g} where "
            f"{quote(data.label or '')} lies. Its deviation is only {spread.deviation:.3g}, so "
            f"subtracting {spread.minimum:.15g} from it would give finer answers."
        )


def _step(spread: Spread) -> float:
    return float(np.spacing(np.float32(abs(spread.mean))))
