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

    def as_known(self, labels: pa.Array, manifest: Manifest) -> pa.Array:
        """A table's labels, spelt as the model's training data spelt them."""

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
        self, scores: Scores, manifest: Manifest, release: Reference, random: np.random.Generator
    ) -> npt.NDArray[Any]:
        """A label for each answer, with the chances that the release showed such an answer has."""


def of(task: str) -> Estimator:
    return cast(Estimator, TARGETS[task].load("tidegate.components.monitoring.targets.{}"))
