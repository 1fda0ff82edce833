"""How a model's outputs become metrics, whatever the target.

`Labels.mark` compares a batch of `Scores` with the actual labels and keeps a few bytes of each
example: its `Answers`. Every metric is a `Formula` of those.
"""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt
from typing_extensions import Self

from tidegate.records.evaluation import Mistake
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Calibration, Histogram
from tidegate.targets.estimates import Estimate

Floats = npt.NDArray[np.floating[Any]]
Mask = npt.NDArray[np.bool_]

Scores = Any
"""A model's outputs for a batch, in a form that only their target looks into."""

Guess = tuple[float, str]
"""The best that a model can score without looking at its input, and how, in words."""


@dataclasses.dataclass(frozen=True)
class Answers(abc.ABC):
    """Each field has a row for each example, or is None."""

    actual: npt.NDArray[Any]
    predicted: npt.NDArray[Any]
    finite: Mask

    @property
    @abc.abstractmethod
    def severity(self) -> Floats:
        """How bad each mistake is. Below 0 where there is none."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = [name for name, values in vars(parts[0]).items() if values is not None]
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return dataclasses.replace(parts[0], **joined)

    def take(self, rows: npt.NDArray[Any]) -> Self:
        taken = {name: values[rows] for name, values in vars(self).items() if values is not None}
        return dataclasses.replace(self, **taken)

    def __len__(self) -> int:
        return len(self.actual)


class Formula(NamedTuple):
    """Of one metric. Its functions take the `Answers` and the `Labels` of its target."""

    estimate: Callable[[Any, Any], Estimate | None]
    blind_guess: Callable[[Any, Any], Guess]


class Labels(abc.ABC):
    """What it takes to mark and measure the answers of two models alike.

    Each method takes the `Answers` of its own target.
    """

    formulas: ClassVar[Mapping[str, Formula]]
    """For each of the target's entries in records/metrics.py, in their order."""

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """How many numbers a model gives for each example."""

    @abc.abstractmethod
    def mark(self, scores: Scores, actual: npt.NDArray[Any], manifest: Manifest) -> Any:
        """The `Answers` of a batch, given its label column."""

    def why_undefined(self, figure: str) -> str | None:
        """Tells from the labels alone, and so before anything is scored."""
        return None

    def estimate(self, metric: str, answers: Any) -> Estimate | None:
        """The value and its interval. None if these examples do not define it."""
        return self.formulas[metric].estimate(answers, self)

    def blind_guess(self, metric: str, answers: Any) -> Guess:
        return self.formulas[metric].blind_guess(answers, self)

    def estimate_each(self, answers: Any) -> Iterator[tuple[str, Estimate]]:
        """Of the metrics that these examples define. One at a time: each is 8 bytes an example."""
        for metric in self.formulas:
            if estimate := self.estimate(metric, answers):
                yield metric, estimate

    def measure(self, answers: Any) -> dict[str, float]:
        return {metric: estimate.value for metric, estimate in self.estimate_each(answers)}

    @abc.abstractmethod
    def tendencies(self, answers: Any) -> dict[str, float]:
        """Those that these labels define."""

    @abc.abstractmethod
    def rankings(self, answers: Any) -> Iterator[tuple[str, Floats, Mask]]:
        """Groups that a model should rank above the rest: a name, the scores, and who is in it."""

    def warnings(self, who: str, manifest: Manifest) -> Iterator[str]:
        yield from ()

    def doubts(self, answers: Any) -> Iterator[str]:
        """What the candidate's answers show that is worth a warning, though no rule forbids it."""
        yield from ()

    @abc.abstractmethod
    def mistake(self, answers: Any, row: int) -> Mistake:
        """What was right for one example, and what the model said."""

    @abc.abstractmethod
    def diagnose(self, candidate: Any, served: Any | None) -> dict[str, Any]:
        """The fields of an `Evaluation` that the target's sections of the report draw."""

    @abc.abstractmethod
    def histogram(self, answers: Any) -> Histogram:
        """Of the predictions, for a release to keep, as is `calibration`."""

    def calibration(self, answers: Any) -> Calibration | None:
        return None


@dataclasses.dataclass(frozen=True)
class Measured:
    values: dict[str, float]
    """A metric that the examples do not define is left out."""
    threshold: float | None = None


class Tally(Protocol):
    """Measures a model in training on held-out examples, a batch at a time."""

    def add(self, predictions: npt.NDArray[Any], labels: npt.NDArray[Any], /) -> None: ...

    def measure(self) -> Measured: ...
