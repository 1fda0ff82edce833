"""What a model predicts. Each target has two files of its name:

targets/         turns outputs into answers, writes and checks them, and says what went wrong
modules/heads/   encodes the label, and builds the loss and the output tensors

Its metrics are the entries of `METRICS` that name it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Final, Protocol

from typing_extensions import Self

from tidegate import metrics
from tidegate.records.manifest import LABEL, PROBABILITIES, Manifest
from tidegate.seams import Entry

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tidegate.records.dataset import Dataset
    from tidegate.records.evaluation import Mistake

PREDICTION, LOW, HIGH = "prediction", "low", "high"
COVERAGE: Final = 0.9
"""The share of actual values that should lie between `LOW` and `HIGH`."""

Scores = Any
"""A model's outputs for a batch, in a form that only their target looks into."""


@dataclasses.dataclass(frozen=True)
class Target(Entry):
    noun: str
    """Completes "It predicts"."""
    has_classes: bool
    """Otherwise the label is a number: one float in an example."""
    outputs: tuple[str, ...]
    """The tensors that an export answers with."""
    report_sections: Mapping[str, str]
    """The template and the title of each section that draws its diagnostics."""
    slice_figures: tuple[str, ...]
    """What the report shows of every slice, after the first metric."""

    @property
    def metrics(self) -> dict[str, metrics.Metric]:
        return metrics.of_target(self.module)

    @property
    def default_metric(self) -> str:
        return next(iter(self.metrics))

    def require_metric(self, setting: str, name: str) -> None:
        """Raises ValueError, for a config's validator, at a metric of another target."""
        if (figure := metrics.FIGURES.get(name)) and figure.target != self.module:
            raise ValueError(
                f"{setting}: {name} is a metric of {figure.target}, and data.task is "
                f"{self.module}. Choose among {', '.join(self.metrics)}."
            )

    @property
    def code(self) -> TargetCode:
        code: TargetCode = self.load("tidegate.targets.{}")
        return code


TARGETS: Final = {
    "classification": Target(
        "classification",
        noun="a class",
        has_classes=True,
        outputs=(LABEL, PROBABILITIES),
        report_sections={"errors": "Errors", "thresholds": "Thresholds", "slices": "Slices"},
        slice_figures=("recall", "precision", "selected"),
    ),
    "regression": Target(
        "regression",
        noun="a quantity",
        has_classes=False,
        outputs=(PREDICTION, LOW, HIGH),
        report_sections={"residuals": "Errors", "slices": "Slices"},
        slice_figures=("mae", "bias", "coverage"),
    ),
}


def target_of(record: Manifest | Dataset) -> Target:
    return TARGETS[record.task]


class TargetCode(Protocol):
    """What a target's file in this package has."""

    def read_scores(self, outputs: Mapping[str, NDArray[Any]], manifest: Manifest) -> Scores: ...

    def prediction_columns(self, scores: Scores, manifest: Manifest) -> dict[str, NDArray[Any]]:
        """What `predict` writes after the key."""

    def explained(self, scores: Scores, manifest: Manifest) -> dict[str, NDArray[Any]]:
        """The numbers that explanations are about, by name."""

    def smoke_test_fault(
        self, plain: Mapping[str, Any], serialized: Mapping[str, Any], manifest: Manifest
    ) -> str | None:
        """What is wrong with the two signatures' outputs for one example."""

    def why_incomparable(self, dataset: Dataset, served: Manifest) -> str | None: ...

    def labels_of(self, dataset: Dataset, candidate: Manifest, served: Manifest | None) -> Labels:
        """Of the eval split."""


class Labels(Protocol):
    """What it takes to mark the answers of both models alike."""

    target: ClassVar[str]

    @property
    def width(self) -> int:
        """How many numbers a model gives for each example."""

    def mark(self, scores: Scores, actual: NDArray[Any], manifest: Manifest) -> Any:
        """The `Answers` of a batch, given its label column."""

    def warnings(self, who: str, manifest: Manifest) -> Iterator[str]: ...

    def doubts(self, answers: Any) -> Iterator[str]:
        """What the candidate's answers show that is worth a warning, though no rule forbids it."""

    def mistake(self, answers: Any, row: int) -> Mistake:
        """What was right for one example, and what the model said."""

    def diagnose(self, candidate: Any, served: Any | None) -> dict[str, Any]:
        """The fields of an `Evaluation` that the target's sections of the report draw."""


class Answers(Protocol):
    """The few bytes of each example that the metrics need."""

    @property
    def finite(self) -> NDArray[Any]: ...

    @property
    def severity(self) -> NDArray[Any]:
        """How bad each mistake is. Below 0 where there is none."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self: ...

    def take(self, rows: NDArray[Any]) -> Self: ...

    def __len__(self) -> int: ...
