"""Watching a model of a quantity. Its answers do not say how wrong they are, so only labels do."""

from typing import Any

import numpy.typing as npt
import pyarrow as pa

from tidegate.components.monitoring import histograms
from tidegate.records.dataset import Dataset
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Histogram, Reference
from tidegate.targets import Labels, target_of
from tidegate.targets.regression import Answers, Scores

ALSO_COMPARED = ()
ESTIMATED = ()


def predictions_at_release(answers: Answers, labels: Labels) -> Histogram:
    return histograms.by_tenths(answers.predicted)


def calibration(answers: Answers, labels: Labels) -> None:
    return None


def as_known(labels: pa.Array, manifest: Manifest) -> pa.Array:
    return labels


def labels_of(dataset: Dataset, manifest: Manifest) -> Labels:
    return target_of(manifest).code.labels_of(dataset, manifest, None)


def summed_up(scores: Scores, manifest: Manifest, release: Reference) -> npt.NDArray[Any]:
    return scores.prediction


def change(now: Histogram, manifest: Manifest, release: Reference) -> str:
    assert release.predictions
    return f"their mean is {now.mean:,.6g}, where it was {release.predictions.mean:,.6g}"
