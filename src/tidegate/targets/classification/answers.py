"""A classifier's outputs, the numbering of its classes, and what is kept of each answer."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import numpy.typing as npt
from typing_extensions import Self

from tidegate.targets.answers import Answers, Floats, Mask

Ints = npt.NDArray[np.int32]

# An exact AUC needs every example's probability of every class: 40 MB a model at this limit.
MAX_RANKED_PROBABILITIES = 10_000_000
# As in scikit-learn, so that one impossible answer costs 15.9 and not infinity.
_LEAST_PROBABILITY = np.finfo(np.float32).eps


@dataclasses.dataclass(frozen=True)
class Scores:
    predicted: npt.NDArray[np.intp]
    """Indices into the manifest's classes: the model's own `label`, threshold and all."""
    probabilities: npt.NDArray[np.float32]


@dataclasses.dataclass(frozen=True)
class CostedScores(Scores):
    """Of an export that decides by costs."""

    costs: npt.NDArray[np.float32]
    """For each row, what a false positive would cost, and a false negative."""
    costs_known: Mask
    """False where the training rows' mean stands in for a cost that is negative or missing."""


@dataclasses.dataclass(frozen=True)
class Classes:
    """One numbering for the classes of the eval data and of both models, matched by name."""

    names: tuple[str, ...]
    positive: int | None
    ranked: tuple[int, ...]
    """The classes that AUC averages over; only their probabilities are kept."""
    top5: bool
    binary: bool = False
    """Whether the candidate and the eval data have two classes between them."""
    counts: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False)
    """The number of eval examples of each class that has any."""
    has_costs: bool = False
    """Whether the candidate decides by costs."""

    @classmethod
    def of(
        cls,
        counts: Mapping[str, int],
        positive: str | None,
        candidate: Sequence[str],
        served: Sequence[str] = (),
    ) -> Self:
        present = {name: count for name, count in counts.items() if count}
        names = tuple(dict.fromkeys([*candidate, *present, *served]))
        index = {name: i for i, name in enumerate(names)}
        ranked = sorted(index[name] for name in present)
        if binary := len({*candidate, *present}) == 2:
            ranked = [index[positive] if positive in present else ranked[-1]]
        elif sum(counts.values()) * len(ranked) > MAX_RANKED_PROBABILITIES:
            ranked = []
        chosen = None if positive is None else index.get(positive)
        return cls(names, chosen, tuple(ranked), len(candidate) > 5, binary, present)

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def positive_name(self) -> str | None:
        return None if self.positive is None else self.names[self.positive]

    def number(self, names: Sequence[str]) -> Ints:
        return np.array([self._index[name] for name in names], np.int32)

    def count(self, numbers: Ints) -> npt.NDArray[np.intp]:
        return np.bincount(numbers, minlength=self.width)


@dataclasses.dataclass(frozen=True)
class ClassAnswers(Answers):
    """Classes are numbered as in `Classes`."""

    confidence: Floats
    """The probability of the predicted class."""
    in_top5: Mask
    ranked: Floats
    """A column of probabilities for each of `Classes.ranked`."""
    cross_entropy: Floats
    """Minus the logarithm of the probability given to the actual class."""
    squared_error: Floats
    """The squared error of the probabilities, summed over the classes."""
    stakes: Floats | None = None
    """What a wrong decision on each example costs, where there are costs."""

    @classmethod
    def of(
        cls,
        classes: Classes,
        known: Ints,
        actual: Ints,
        predicted: npt.NDArray[np.intp],
        probabilities: Floats,
    ) -> Self:
        """From a model's own outputs, whose columns are the classes `known`."""
        finite = np.isfinite(probabilities).all(axis=1)
        # A last column of zeros stands for each class that the model does not know.
        padded = np.pad(np.where(finite[:, None], probabilities, 0), ((0, 0), (0, 1)))
        column = np.full(len(classes.names), len(known))
        column[known] = np.arange(len(known))

        rows, own = np.arange(len(actual)), column[actual]
        others, truth = padded[:, :-1], padded[rows, own][:, None]
        # Ties go to the later class, as in scikit-learn.
        ahead = (others > truth) | ((others == truth) & (np.arange(len(known)) > own[:, None]))
        return cls(
            actual=actual,
            predicted=known[predicted],
            confidence=padded[rows, predicted],
            in_top5=(ahead.sum(axis=1) < 5) & (own < len(known)),
            finite=finite,
            ranked=padded[:, column[list(classes.ranked)]],
            cross_entropy=-np.log(truth[:, 0].clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)),
            squared_error=(np.square(others).sum(axis=1) - 2 * truth[:, 0] + 1).clip(0),
        )

    def with_costs_of(self, other: Self) -> Self:
        return dataclasses.replace(self, stakes=other.stakes)

    @property
    def correct(self) -> Mask:
        return np.equal(self.actual, self.predicted)

    @property
    def severity(self) -> Floats:
        return np.where(self.correct, -1, self.confidence)

    def rankings(self, classes: Classes) -> Iterator[tuple[Floats, Mask]]:
        """For each ranked class that some but not all examples have: its scores and its mask."""
        for column, number in enumerate(classes.ranked):
            if (is_class := self.actual == number).any() and not is_class.all():
                yield np.ascontiguousarray(self.ranked[:, column]), is_class

    def positive_ranking(self, classes: Classes) -> tuple[Floats, Mask] | None:
        """The same for the positive class, if it is among them."""
        is_class = self.actual == classes.positive
        if classes.positive not in classes.ranked or is_class.all() or not is_class.any():
            return None
        return self.ranked[:, classes.ranked.index(classes.positive)], is_class
