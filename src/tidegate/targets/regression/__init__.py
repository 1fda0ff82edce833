"""The target of a model that predicts a number, with an interval.

Its label is read as any column of numbers is. Its predictions do not say how wrong they are, so
`monitor` estimates nothing without labels.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config import Data, Train
from tidegate.errors import InputError
from tidegate.records.dataset import NO_CLASS, REMAINDER, Column, Dataset, Spread
from tidegate.records.manifest import HIGH, LOW, PREDICTION, Manifest
from tidegate.records.monitoring import Histogram, Reference
from tidegate.targets.answers import Array
from tidegate.targets.base import Leak, Target
from tidegate.targets.leaks import regression_leak, summed_columns
from tidegate.targets.regression.metrics import RegressionLabels, Scores
from tidegate.wording import quote, some

if TYPE_CHECKING:
    from tidegate.targets.graph import Head

# Rounding to steps of this share of the deviation costs a thousandth of the variance.
_COARSE = 0.1
# A correlation from which a column is worth a second look.
_SUSPECT = 0.99


class Regression(Target):
    task = "regression"
    noun = "a number"
    has_classes = False
    outputs: ClassVar[tuple[str, ...]] = (PREDICTION, LOW, HIGH)
    report_sections: ClassVar = {"residuals": "Errors", "slices": "Slices"}
    slice_figures = ("mae", "bias", "coverage")

    def column(self, name: str, data: Data) -> Column:
        return Column(name=name, type="number", suffixes=data.label_suffixes)

    def spellings(self, label: pa.Array) -> pa.Array:
        return pa.repeat(NO_CLASS, len(label))

    def spread(self, label: pa.Array) -> Spread:
        return Spread.of(label.to_numpy())

    def for_gate(self, label: pa.Array) -> dict[str, pa.Array]:
        rounded = label.cast(pa.float32(), safe=False).cast(pa.float64())
        return {REMAINDER: pc.subtract(label, rounded)}

    def refuse_unlearnable(self, place: str, counts: Counter[str], spread: Spread | None) -> None:
        assert spread is not None
        if spread.minimum == spread.maximum:
            raise InputError(
                f"{place}: the label is {spread.minimum:.15g} in every row.\n"
                "Add rows with other values, or correct data.label."
            )
        if spread.maximum - spread.minimum < _step(spread):
            raise InputError(
                f"{place}: the label runs from {spread.minimum:.15g} to {spread.maximum:.15g}, and "
                f"a model answers in float32, which has steps of {_step(spread):g} there.\n"
                f"Subtract {spread.minimum:.15g} from the column."
            )

    def notes(self, data: Data, counts: Counter[str], spread: Spread | None) -> Iterator[str]:
        if spread and _step(spread) > _COARSE * spread.deviation:
            yield (
                f"A model answers in float32, which has steps of {_step(spread):g} where "
                f"{quote(data.label or '')} lies. Its deviation is only {spread.deviation:.3g}, so "
                f"subtracting {spread.minimum:.15g} from it would give finer answers."
            )

    def strata(self, label: Array) -> Array:
        return np.zeros(len(label))

    def leaks(self, columns: Mapping[str, pa.Array], label: Array) -> dict[str, Leak]:
        numbers = label.astype(float)
        return {name: regression_leak(column, numbers) for name, column in columns.items()}

    def possible_leak(
        self, columns: Mapping[str, pa.Array], label: Array, leaks: Mapping[str, Leak]
    ) -> str | None:
        kept = {name: column for name, column in columns.items() if not leaks[name].gives_away}
        if terms := summed_columns(kept, label):
            return f"The label is a weighted sum of {some(terms)}."
        close = [name for name in kept if leaks[name].strength >= _SUSPECT]
        return f"The label follows {some(close)} almost exactly." if close else None

    def usual_auc(self, released: Mapping[str, float]) -> float | None:
        """If predictions and actual values are jointly normal."""
        r2 = released.get("r2")
        return None if r2 is None else 0.5 + 2 / math.pi * math.asin(math.sqrt(max(r2, 0) / 2))

    def head(self, dataset: Dataset, train: Train, classes: tuple[str, ...]) -> "Head":
        from tidegate.targets.regression.graph import HEADS

        return HEADS[train.loss or "squared"](_spread(dataset))

    def read_scores(self, outputs: Mapping[str, Array], manifest: Manifest) -> Scores:
        return Scores(outputs[PREDICTION], outputs[LOW], outputs[HIGH])

    def prediction_columns(self, scores: Scores, manifest: Manifest) -> dict[str, Array]:
        return {PREDICTION: scores.prediction, LOW: scores.low, HIGH: scores.high}

    def explained(self, scores: Scores, manifest: Manifest) -> dict[str, Array]:
        return {PREDICTION: scores.prediction}

    def smoke_test_fault(
        self, plain: Mapping[str, Any], serialized: Mapping[str, Any], manifest: Manifest
    ) -> str | None:
        first, second = (
            np.ravel([answer[name] for name in (LOW, PREDICTION, HIGH)])
            for answer in (plain, serialized)
        )
        if len(first) != 3 or not np.isfinite(first).all():
            return f"The export's answer is not three finite numbers: {plain}"
        if not first[0] <= first[1] <= first[2]:
            return f"The export's prediction is outside its own interval: {plain}"
        if not np.allclose(first, second, rtol=0, atol=1e-4 * abs(first).max()):
            return f"The export's signatures disagree: {plain} and {serialized}"
        return None

    def labels_of(
        self, dataset: Dataset, candidate: Manifest, served: Manifest | None
    ) -> RegressionLabels:
        return RegressionLabels(_spread(dataset).mean)

    def scalar_predictions(self, scores: Scores, manifest: Manifest, release: Reference) -> Array:
        return scores.prediction

    def describe_drift(self, now: Histogram, manifest: Manifest, release: Reference) -> str:
        assert release.predictions
        return f"their mean is {now.mean:,.6g}, where it was {release.predictions.mean:,.6g}"


def _spread(dataset: Dataset) -> Spread:
    assert dataset.spread, "ExampleGen measures the label of every regression."
    return dataset.spread


def _step(spread: Spread) -> float:
    """The spacing of float32 at the label's mean."""
    return float(np.spacing(np.float32(abs(spread.mean))))
