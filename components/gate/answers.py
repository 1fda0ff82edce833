"""What a model answered on the eval split, cut down to the few bytes per example that count."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int32]
Floats = npt.NDArray[np.float64]

# An exact AUC needs every example's probability of every class: 40 MB a model at this limit.
MAX_RANKED_PROBABILITIES = 10_000_000


@dataclasses.dataclass(frozen=True)
class Classes:
    """One numbering for the classes of the eval data and of both models, matched by name."""

    names: tuple[str, ...]
    positive: int | None
    ranked: tuple[int, ...]
    """The classes that AUC averages over; only their probabilities are kept."""
    top5: bool

    @classmethod
    def of(
        cls,
        counts: Mapping[str, int],
        positive: str | None,
        candidate: Sequence[str],
        incumbent: Sequence[str] = (),
    ) -> "Classes":
        present = [name for name, count in counts.items() if count]
        names = tuple(dict.fromkeys([*candidate, *present, *incumbent]))
        index = {name: i for i, name in enumerate(names)}
        ranked = sorted(index[name] for name in present)
        if len({*candidate, *present}) == 2:
            ranked = [index[positive] if positive in present else ranked[-1]]
        elif sum(counts.values()) * len(ranked) > MAX_RANKED_PROBABILITIES:
            ranked = []
        chosen = None if positive is None else index.get(positive)
        return cls(names, chosen, tuple(ranked), top5=len(candidate) > 5)

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    def number(self, names: Sequence[str]) -> Ints:
        return np.array([self._index[name] for name in names], np.int32)


@dataclasses.dataclass(frozen=True)
class Answers:
    """A row for each example. Classes are numbered as in `Classes`."""

    actual: Ints
    predicted: Ints
    confidence: npt.NDArray[np.float32]
    """The probability of the predicted class."""
    in_top5: npt.NDArray[np.bool_]
    finite: npt.NDArray[np.bool_]
    ranked: npt.NDArray[np.float32]
    """A column of probabilities for each of `Classes.ranked`."""

    @classmethod
    def of(
        cls,
        classes: Classes,
        known: Ints,
        actual: Ints,
        predicted: npt.NDArray[np.intp],
        probabilities: npt.NDArray[np.float32],
    ) -> "Answers":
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
        )

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        fields = (field.name for field in dataclasses.fields(cls))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in fields))

    def take(self, rows: npt.NDArray[np.intp]) -> "Answers":
        return Answers(*(getattr(self, field.name)[rows] for field in dataclasses.fields(self)))

    @property
    def correct(self) -> npt.NDArray[np.bool_]:
        return np.equal(self.actual, self.predicted)

    def __len__(self) -> int:
        return len(self.actual)
