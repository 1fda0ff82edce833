"""What `monitor` knows of each target. Each has a file of its name that is a `Watcher`."""

from typing import Any, Protocol, cast

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.records.dataset import Dataset
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Calibration, Histogram, Reference
from tidegate.targets import TARGETS, Labels, Scores


class Watcher(Protocol):
    """`answers` and `labels` are the `Answers` and `Labels` of its own target."""

    ALSO_COMPARED: tuple[str, ...]
    """The metrics that are held to the release's, besides the gate's."""
    ESTIMATED: tuple[str, ...]
    """Those that are always estimated without labels. Empty if the target has no estimate."""

    def predictions_at_release(self, answers: Any, labels: Any) -> Histogram: ...

    def calibration(self, answers: Any, labels: Any) -> Calibration | None: ...

    def stored_labels(self, label: str, read: pa.Array, manifest: Manifest) -> dict[str, pa.Array]:
        """The features in which examples hold a table's label."""

    def counts(self, stored: pa.Array) -> dict[str, int]:
        """Of the labels that are there, as in `Dataset.counts`."""

    def labels_of(self, dataset: Dataset, manifest: Manifest) -> Labels:
        """For an input whose counts are those of its labelled rows."""

    def summed_up(self, scores: Scores, manifest: Manifest, release: Reference) -> npt.NDArray[Any]:
        """The number of each answer that `Reference.predictions` counts."""

    def change(self, now: Histogram, manifest: Manifest, release: Reference) -> str:
        """How the answers differ from those at release, as a clause."""


class Estimator(Watcher, Protocol):
    """What the file also has, if anything is `ESTIMATED`."""

    def labels_to_draw(self, manifest: Manifest, draws: int) -> Labels: ...

    def drawn(
        self,
        scores: Scores,
        rows: npt.NDArray[np.intp],
        manifest: Manifest,
        release: Reference,
        random: np.random.Generator,
    ) -> tuple[Scores, npt.NDArray[Any]]:
        """The scores of these rows, and for each a label as likely as the release makes it."""


def of(task: str) -> Estimator:
    return cast(Estimator, TARGETS[task].load("tidegate.components.monitoring.targets.{}"))
