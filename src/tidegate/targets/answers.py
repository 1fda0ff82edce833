"""How a model's outputs become metrics with confidence intervals, for any target.

`Labels.mark` compares a batch of `Scores` with the true labels and keeps a few bytes of each
example: its `Answers`. Each metric is a `Formula` that computes an `Estimate` from them.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt
from typing_extensions import Self

from tidegate.records.evaluation import Difference, Interval, Mistake
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Calibration, Histogram

Array = npt.NDArray[Any]
Floats = npt.NDArray[np.floating[Any]]
Indices = npt.NDArray[np.integer[Any]]
Mask = npt.NDArray[np.bool_]

Scores = Any
"""A model's outputs for a batch, in a form that only their target looks into."""

Guess = tuple[float, str]
"""The best score of a model that ignores its input, and a description of that model."""


_Z = 1.959963984540054  # 95%, two-sided


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A metric's value and each example's influence on it (the delta method; DeLong's for AUC).

    The squared influences sum to the variance. Subtracting two models' influences example by
    example gives a paired comparison, so examples that both find hard add no noise.
    """

    value: float
    influence: Array
    support: int
    """The sample size to use when all examples agree, and so show no variance."""
    is_share: bool = True
    """Whether the value lies between 0 and 1."""
    ends: Interval = (0, math.inf)
    """The bounds of a value that is not a share."""
    unit: float = 1
    """The typical cost of one example's error, before averaging."""

    @classmethod
    def mean(cls, each: Array, is_share: bool = True) -> Self:
        """The mean of a number or a boolean for each example."""
        values = each.astype(float)
        mean = float(values.mean())
        return cls(mean, (values - mean) / len(values), len(values), is_share)

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence)

    @property
    def noise(self) -> float:
        """The standard error. A share has some even where all examples agree."""
        low, high = self.interval()
        return (high - low) / (2 * _Z) if self.is_share else math.sqrt(self.variance)

    def interval(self) -> Interval:
        """The 95% interval: for a share, Wilson's at the effective sample size; else normal."""
        p, variance = self.value, self.variance
        if not self.is_share:
            half_width = _Z * math.sqrt(variance)
            return max(self.ends[0], p - half_width), min(self.ends[1], p + half_width)
        size = p * (1 - p) / variance if variance > 1e-24 and 0 < p < 1 else self.support
        pull = _Z**2 / size
        centre = (p + pull / 2) / (1 + pull)
        half_width = math.sqrt(p * (1 - p) * pull + pull**2 / 4) / (1 + pull)
        return max(0.0, min(p, centre - half_width)), min(1.0, max(p, centre + half_width))

    def paired_variance(self, other: Self) -> float:
        """The variance of the difference from another model's estimate on the same examples."""
        influence = self.influence - other.influence
        # At least what one disagreement would give: two models that agree on a small sample
        # are not thereby known to be equal.
        least = max(self.unit, other.unit) / max(self.support, other.support)
        return max(float(influence @ influence), least**2)

    def minus(self, other: Self) -> Difference:
        value, half_width = self.value - other.value, _Z * math.sqrt(self.paired_variance(other))
        most = 1 if self.is_share else math.inf
        return Difference(
            value=value, interval=(max(-most, value - half_width), min(most, value + half_width))
        )


@dataclasses.dataclass(frozen=True)
class Answers(abc.ABC):
    """Each field has a row for each example, or is None."""

    actual: Array
    predicted: Array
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

    def take(self, rows: Array) -> Self:
        taken = {name: values[rows] for name, values in vars(self).items() if values is not None}
        return dataclasses.replace(self, **taken)

    def with_costs_of(self, other: Self) -> Self:
        """Priced as other answers to the same examples are, so that their costs compare."""
        return self

    def __len__(self) -> int:
        return len(self.actual)


class Formula(NamedTuple):
    """One metric. Its functions take the `Answers` and the `Labels` of its target."""

    estimate: Callable[[Any, Any], Estimate | None]
    blind_guess: Callable[[Any, Any], Guess]


class Labels(abc.ABC):
    """What is known of the eval labels, so that two models are measured in the same way.

    Each method takes the `Answers` of its own target.
    """

    formulas: ClassVar[Mapping[str, Formula]]
    """For each of the target's entries in records/metrics.py, in their order."""
    loss: ClassVar[str]
    """The metric that judges the whole of an answer, and not only the decision."""
    columns: ClassVar[tuple[str, ...]] = ()
    """Those that `located` reads."""

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """How many numbers a model gives for each example."""

    @abc.abstractmethod
    def mark(self, scores: Scores, actual: Array, manifest: Manifest) -> Any:
        """The `Answers` of a batch, given its label column."""

    @abc.abstractmethod
    def encode(self, actual: Array) -> Array:
        """A label column as `Answers.actual` holds it. A class that has no number gets -1."""

    @abc.abstractmethod
    def plain_answers(self, actual: Array, outputs: Floats) -> Any:
        """Of a model that is no export: its probabilities of all classes, or its predictions."""

    @abc.abstractmethod
    def of_rule(
        self, spellings: Sequence[str], index: Indices, like: Any, metric: str
    ) -> tuple[Any, str]:
        """The answers of a rule that says `spellings[index]` to the examples of `like`, and the
        metric nearest to `metric` that can judge them. Raises ValueError, with a clause."""

    def decision_allowances(
        self, new: Mapping[str, float], old: Mapping[str, float]
    ) -> dict[str, float]:
        """The metrics of a model's decisions, each with the drop from which it is a ruin."""
        return {}

    def located(self, answers: Any, columns: Mapping[str, Array], times: Floats) -> Any:
        """With what `diagnose` needs of the rows: their `columns`, and their times."""
        return answers

    def why_undefined(self, figure: str) -> str | None:
        """Why these labels leave a metric undefined. Known before anything is scored."""
        return None

    def estimate(self, metric: str, answers: Any) -> Estimate | None:
        """The value and its interval. None if these examples do not define it."""
        return self.formulas[metric].estimate(answers, self)

    def blind_guess(self, metric: str, answers: Any) -> Guess:
        return self.formulas[metric].blind_guess(answers, self)

    def estimate_each(self, answers: Any) -> Iterator[tuple[str, Estimate]]:
        """Each metric that is defined. Lazily, since each holds 8 bytes an example."""
        for metric in self.formulas:
            if estimate := self.estimate(metric, answers):
                yield metric, estimate

    def measure(self, answers: Any) -> dict[str, float]:
        return {metric: estimate.value for metric, estimate in self.estimate_each(answers)}

    @abc.abstractmethod
    def tendencies(self, answers: Any) -> dict[str, Estimate]:
        """Statistics that are neither good nor bad, such as the bias or the share selected."""

    @abc.abstractmethod
    def rankings(self, answers: Any) -> Iterator[tuple[str, Floats, Mask]]:
        """Groups that a model should rank above the rest: a name, the scores, and who is in it."""

    def ranking(self, answers: Any) -> Estimate | None:
        """The mean AUC of `rankings`."""
        areas, influence, support = [], np.zeros(len(answers)), 0
        for _, scores, is_in in self.rankings(answers):
            order = scores.argsort()
            inside, outside = order[is_in[order]], order[~is_in[order]]
            wins = _share_below(scores[inside], scores[outside])
            losses = 1 - _share_below(scores[outside], scores[inside])
            areas.append(area := float(wins.mean()))
            influence[inside] += (wins - area) / len(inside)
            influence[outside] += (losses - area) / len(outside)
            support += min(len(inside), len(outside))
        return Estimate(sum(areas) / len(areas), influence / len(areas), support) if areas else None

    @abc.abstractmethod
    def levels(self, answers: Any) -> Iterator[tuple[str, Array, Floats]]:
        """What a calibrated model gets right on average: a name, and each row's actual value (a
        boolean, if it is a class) and expected one."""

    def warnings(self, who: str, manifest: Manifest) -> Iterator[str]:
        yield from ()

    def answer_warnings(self, answers: Any) -> Iterator[str]:
        """Warnings about the candidate's answers that no gate rule covers."""
        yield from ()

    @abc.abstractmethod
    def mistake(self, answers: Any, row: int) -> Mistake:
        """What was right for one example, and what the model said."""

    @abc.abstractmethod
    def diagnose(self, candidate: Any, served: Any | None) -> dict[str, Any]:
        """The fields of an `Evaluation` that the target's sections of the report draw."""

    @abc.abstractmethod
    def histogram(self, answers: Any) -> Histogram:
        """The histogram of the predictions, which a release keeps for `monitor`."""

    def calibration(self, answers: Any) -> Calibration | None:
        return None


def _share_below(values: Floats, others: Floats) -> Floats:
    """For each value, the share of `others` that is lower. A tie counts half. Both are sorted."""
    below = others.searchsorted(values, "left") + others.searchsorted(values, "right")
    return below / (2 * len(others))


class Ranking(NamedTuple):
    """Held-out examples, on which a threshold is chosen."""

    chances: Floats
    """Of the positive class."""
    is_positive: Mask


@dataclasses.dataclass(frozen=True)
class Measured:
    values: dict[str, float]
    """A metric that the examples do not define is left out."""
    ranking: Ranking | None = None


class Tally(Protocol):
    """Measures a model in training on held-out examples, a batch at a time."""

    def add(self, predictions: Array, labels: Array, /) -> None: ...

    def measure(self) -> Measured: ...
