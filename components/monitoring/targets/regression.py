"""Watching a model of a quantity. Its answers do not say how wrong they are, so only labels do."""

from typing import Any

import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.monitoring import histograms
from tidegate.records.dataset import NO_CLASS, REMAINDER, Dataset
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Histogram, Reference
from tidegate.targets import Labels, target_of

ALSO_COMPARED = ()
ESTIMATED = ()


def predictions_at_release(answers: Any, labels: Labels) -> Histogram:
    return histograms.by_tenths(answers.prediction)


def calibration(answers: Any, labels: Labels) -> None:
    return None


def stored_labels(label: str, read: pa.Array, manifest: Manifest) -> dict[str, pa.Array]:
    rounded = read.cast(pa.float32(), safe=False).cast(pa.float64())
    return {label: read, REMAINDER: pc.subtract(read, rounded)}


def counts(stored: pa.Array) -> dict[str, int]:
    return {NO_CLASS: len(stored) - stored.null_count}


def labels_of(dataset: Dataset, manifest: Manifest) -> Labels:
    return target_of(manifest).code.labels_of(dataset, manifest, None)


def summed_up(scores: Any, manifest: Manifest, release: Reference) -> npt.NDArray[Any]:
    prediction: npt.NDArray[Any] = scores.prediction
    return prediction


def change(now: Histogram, manifest: Manifest, release: Reference) -> str:
    assert release.predictions
    return f"their mean is {now.mean:,.6g}, where it was {release.predictions.mean:,.6g}"
