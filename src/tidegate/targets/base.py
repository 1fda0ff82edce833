"""The interface of a target, from reading its label to monitoring a model.

A target has no state. For one eval split it gives `Labels`, which measure a model's answers, and
for one training run a `Head`, which is its part of the graph. Only that loads TensorFlow.
"""

import abc
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from tidegate.config import Data, Train
from tidegate.records import metrics
from tidegate.records.dataset import Column, Dataset, Spread, Task
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Histogram, Reference
from tidegate.targets.answers import Array, Labels, Scores

if TYPE_CHECKING:
    from tidegate.targets.graph import Head


class Leak(NamedTuple):
    """How well one column alone predicts the label, as one filled in after the outcome does."""

    strength: float
    """The mean recall of the classes from this column alone, scaled so that chance is 0. In
    regression, a correlation."""
    gives_away: bool
    """A legitimate column can be this strong too, so it is a leak only if it was not before."""


class Target(abc.ABC):
    task: ClassVar[Task]
    noun: ClassVar[str]
    """Completes "It predicts"."""
    has_classes: ClassVar[bool]
    """Otherwise the label is a number: one float in an example."""
    outputs: ClassVar[tuple[str, ...]]
    """The tensors that an export answers with."""
    report_sections: ClassVar[Mapping[str, str]]
    """The template and the title of each section that draws its diagnostics."""
    slice_figures: ClassVar[tuple[str, ...]]
    """What the report shows of every slice, after the first metric."""
    estimated: ClassVar[tuple[str, ...]] = ()
    """The metrics that `monitor` always judges, and estimates without labels, if it can."""

    @property
    def default_metric(self) -> str:
        return metrics.default_metric(self.task)

    # Reading the label. A `label` is a column as the reader gives it.

    @abc.abstractmethod
    def column(self, name: str, data: Data) -> Column:
        """How the label is to be read."""

    @abc.abstractmethod
    def spellings(self, label: pa.Array) -> pa.Array:
        """The key under which each row is counted."""

    def spread(self, label: pa.Array) -> Spread | None:
        return None

    def stored(self, label: pa.Array, class_of: Mapping[str, str]) -> pa.Array:
        """The label as it is written to examples."""
        return label

    def for_gate(self, label: pa.Array) -> dict[str, pa.Array]:
        """Extra features that eval examples hold for the gate."""
        return {}

    def as_known(self, label: pa.Array, manifest: Manifest) -> pa.Array:
        """The label in the spelling of a model's training data."""
        return label

    @abc.abstractmethod
    def refuse_unlearnable(self, place: str, counts: Counter[str], spread: Spread | None) -> None:
        """Raises an InputError if the training data's label cannot be learnt."""

    @abc.abstractmethod
    def notes(self, data: Data, counts: Counter[str], spread: Spread | None) -> Iterator[str]:
        """What `check` and a run say of a label that can be learnt."""

    # Sampling, and leaks. A `label` has a class or a number for every row.

    @abc.abstractmethod
    def strata(self, label: Array) -> Array:
        """Groups of rows, each of which a sample needs enough of."""

    @abc.abstractmethod
    def leaks(self, columns: Mapping[str, pa.Array], label: Array) -> dict[str, Leak]:
        """The columns hold numbers or strings, and null where a value is missing."""

    def possible_leak(
        self, columns: Mapping[str, pa.Array], label: Array, leaks: Mapping[str, Leak]
    ) -> str | None:
        """A sentence on columns that are worth a second look, though none gives the label away."""
        return None

    @abc.abstractmethod
    def usual_auc(self, released: Mapping[str, float]) -> float | None:
        """What the AUC of `Labels.rankings` should be, given a release's metrics."""

    # Training.

    @abc.abstractmethod
    def head(self, dataset: Dataset, train: Train, classes: tuple[str, ...]) -> "Head":
        """`classes` are in the order of the outputs."""

    # An export's outputs.

    @abc.abstractmethod
    def read_scores(self, outputs: Mapping[str, Array], manifest: Manifest) -> Scores: ...

    @abc.abstractmethod
    def prediction_columns(self, scores: Scores, manifest: Manifest) -> dict[str, Array]:
        """What `predict` writes after the key."""

    @abc.abstractmethod
    def explained(self, scores: Scores, manifest: Manifest) -> dict[str, Array]:
        """The numbers that explanations are about, by name."""

    def thresholds(self, scores: Scores, manifest: Manifest) -> Array:
        """What each row's explained number is held against, where rows differ in that. Else 0."""
        return np.zeros(len(next(iter(vars(scores).values()))))

    def directions(self, scores: Scores, manifest: Manifest) -> Array | None:
        """For each row, 1 if a rise of its explained number favours the answer that it got, and -1
        if a fall does. None if an answer takes no side."""
        return None

    def refuse_undecided(self, scores: Scores, manifest: Manifest, names: pa.Array) -> None:
        """Raises an InputError if a row's answer rests on a stand-in. `names` identify the rows."""
        return

    @abc.abstractmethod
    def smoke_test_fault(
        self, plain: Mapping[str, Any], serialized: Mapping[str, Any], manifest: Manifest
    ) -> str | None:
        """What is wrong with the two signatures' outputs for one example."""

    # The gate.

    def why_incomparable(self, dataset: Dataset, served: Manifest) -> str | None:
        return None

    @abc.abstractmethod
    def labels_of(self, dataset: Dataset, candidate: Manifest, served: Manifest | None) -> Labels:
        """Of the eval split."""

    # Monitoring.

    def monitored_labels(self, dataset: Dataset, manifest: Manifest) -> Labels:
        """For an input whose counts are those of its labelled rows."""
        return self.labels_of(dataset, manifest, None)

    @abc.abstractmethod
    def scalar_predictions(self, scores: Scores, manifest: Manifest, release: Reference) -> Array:
        """Each prediction as the one number that `Reference.predictions` is a histogram of."""

    @abc.abstractmethod
    def describe_drift(self, now: Histogram, manifest: Manifest, release: Reference) -> str:
        """How the answers differ from those at release, as a clause."""

    def sampling_labels(self, manifest: Manifest, draws: int) -> Labels:
        """Like `sample_labels`, it is needed only if `estimated` is not empty."""
        raise NotImplementedError

    def sample_labels(
        self, scores: Scores, manifest: Manifest, release: Reference, random: np.random.Generator
    ) -> Array:
        """Samples a label for each prediction, from the probabilities as calibrated at release."""
        raise NotImplementedError
