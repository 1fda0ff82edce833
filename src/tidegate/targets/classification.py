"""The target of a model that names one of several classes."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from tidegate.metrics import precision_recall
from tidegate.metrics.classification import MAX_RANKED_PROBABILITIES
from tidegate.records.dataset import Dataset
from tidegate.records.evaluation import ClassScore, Confusion, Curves, Mistake, OperatingPoint
from tidegate.records.manifest import LABEL, PROBABILITIES, Manifest
from tidegate.wording import some

Ints = npt.NDArray[np.int32]
Floats = npt.NDArray[np.floating[Any]]

MAX_LISTED_CLASSES = 20
# As in scikit-learn, so that one impossible answer costs 15.9 and not infinity.
_LEAST_PROBABILITY = np.finfo(np.float32).eps
_MAX_WHOLE_MATRIX, _EXCERPT, _COMMONEST = 20, 12, 10
# Denser at the start, where a good model's curve does all of its climbing.
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 81) ** 2
_TENTHS = np.linspace(0, 1, 11)[1:-1]


@dataclasses.dataclass(frozen=True)
class Scores:
    predicted: npt.NDArray[np.intp]
    """Indices into the manifest's classes: the model's own `label`, threshold and all."""
    probabilities: npt.NDArray[np.float32]


def read_scores(outputs: Mapping[str, npt.NDArray[Any]], manifest: Manifest) -> Scores:
    index = {name.encode(): i for i, name in enumerate(manifest.classes)}
    predicted = np.array([index[label] for label in outputs[LABEL]], np.intp)
    return Scores(predicted, outputs[PROBABILITIES])


def prediction_columns(scores: Scores, manifest: Manifest) -> dict[str, npt.NDArray[Any]]:
    listed = manifest.classes if len(manifest.classes) <= MAX_LISTED_CLASSES else ()
    return {
        "prediction": np.array(manifest.classes, object)[scores.predicted],
        "confidence": scores.probabilities[np.arange(len(scores.predicted)), scores.predicted],
        **{f"probability_{name}": scores.probabilities[:, i] for i, name in enumerate(listed)},
    }


def explained(scores: Scores, manifest: Manifest) -> dict[str, npt.NDArray[Any]]:
    """Of two classes, one's probability tells the other's."""
    classes = manifest.classes
    names = (manifest.positive or classes[-1],) if len(classes) == 2 else classes
    return {name: scores.probabilities[:, classes.index(name)] for name in names}


def smoke_test_fault(
    plain: Mapping[str, Any], serialized: Mapping[str, Any], manifest: Manifest
) -> str | None:
    if plain[LABEL] not in manifest.classes or len(plain[PROBABILITIES]) != len(manifest.classes):
        return f"The export's answer is not about its classes: {plain}"
    if not math.isclose(sum(plain[PROBABILITIES]), 1, abs_tol=1e-3):
        return f"The export's probabilities do not add up to 1: {plain}"
    if not np.allclose(plain[PROBABILITIES], serialized[PROBABILITIES], atol=1e-4):
        return f"The export's signatures disagree: {plain} and {serialized}"
    return None


def why_incomparable(dataset: Dataset, served: Manifest) -> str | None:
    present = [name for name, count in dataset.counts["eval"].items() if count]
    if set(present) & set(served.classes):
        return None
    return f"it knows none of today's classes ({some(present)}), only {some(served.classes)}"


def labels_of(dataset: Dataset, candidate: Manifest, served: Manifest | None) -> "Classes":
    others = served.classes if served else ()
    return Classes.of(dataset.counts["eval"], dataset.positive, candidate.classes, others)


@dataclasses.dataclass(frozen=True)
class Classes:
    """One numbering for the classes of the eval data and of both models, matched by name."""

    target: ClassVar[str] = "classification"

    names: tuple[str, ...]
    positive: int | None
    ranked: tuple[int, ...]
    """The classes that AUC averages over; only their probabilities are kept."""
    top5: bool
    binary: bool = False
    """Whether the candidate and the eval data have two classes between them."""
    counts: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False)
    """Of the classes that the eval data has."""

    @classmethod
    def of(
        cls,
        counts: Mapping[str, int],
        positive: str | None,
        candidate: Sequence[str],
        served: Sequence[str] = (),
    ) -> "Classes":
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

    def mark(self, scores: Scores, actual: npt.NDArray[Any], manifest: Manifest) -> "Answers":
        right = self.number([name.decode(errors="replace") for name in actual])
        known = self.number(manifest.classes)
        return Answers.of(self, known, right, scores.predicted, scores.probabilities)

    def warnings(self, who: str, manifest: Manifest) -> Iterator[str]:
        if unknown := sorted(set(self.counts) - set(manifest.classes)):
            examples = sum(self.counts[name] for name in unknown)
            yield (
                f"{who} has no class for {examples:,} of the eval examples ({some(unknown)}), "
                "which count as wrong."
            )

    def doubts(self, answers: "Answers") -> Iterator[str]:
        yield from ()

    def mistake(self, answers: "Answers", row: int) -> Mistake:
        return Mistake(
            actual=self.names[answers.actual[row]],
            predicted=self.names[answers.predicted[row]],
            confidence=float(answers.confidence[row]),
        )

    def diagnose(self, candidate: "Answers", served: "Answers | None") -> dict[str, Any]:
        return {
            "positive": self.positive_name,
            "classes": by_class(candidate, served, self),
            "confusion": confusion(candidate, self),
            "curves_class": curves_class(self),
            "curves": curves(candidate, self),
            "served_curves": curves(served, self) if served else None,
            "operating_points": operating_points(candidate, self),
        }


@dataclasses.dataclass(frozen=True)
class Answers:
    """A row for each example. Classes are numbered as in `Classes`."""

    actual: Ints
    predicted: Ints
    confidence: Floats
    """The probability of the predicted class."""
    in_top5: npt.NDArray[np.bool_]
    finite: npt.NDArray[np.bool_]
    ranked: Floats
    """A column of probabilities for each of `Classes.ranked`."""
    surprise: Floats
    """Minus the logarithm of the probability given to the actual class."""
    squared_error: Floats
    """Of the probabilities, summed over the classes."""

    @classmethod
    def of(
        cls,
        classes: Classes,
        known: Ints,
        actual: Ints,
        predicted: npt.NDArray[np.intp],
        probabilities: Floats,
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
            surprise=-np.log(truth[:, 0].clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)),
            squared_error=(np.square(others).sum(axis=1) - 2 * truth[:, 0] + 1).clip(0),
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

    @property
    def severity(self) -> Floats:
        return np.where(self.correct, -1, self.confidence)

    def rankings(self, classes: Classes) -> Iterator[tuple[Floats, npt.NDArray[np.bool_]]]:
        """For each ranked class that only some examples have: its chances, and who has it."""
        for column, number in enumerate(classes.ranked):
            if (is_class := self.actual == number).any() and not is_class.all():
                yield np.ascontiguousarray(self.ranked[:, column]), is_class

    def positive_ranking(self, classes: Classes) -> tuple[Floats, npt.NDArray[np.bool_]] | None:
        """The same for the positive class, if it is among them."""
        is_class = self.actual == classes.positive
        if classes.positive not in classes.ranked or is_class.all() or not is_class.any():
            return None
        return self.ranked[:, classes.ranked.index(classes.positive)], is_class

    def __len__(self) -> int:
        return len(self.actual)


def by_class(
    candidate: Answers, served: Answers | None, classes: Classes
) -> tuple[ClassScore, ...]:
    sizes, called = classes.count(candidate.actual), classes.count(candidate.predicted)
    hits = classes.count(candidate.actual[candidate.correct])
    old_sizes = classes.count(served.actual) if served else 0 * sizes
    old_hits = classes.count(served.actual[served.correct]) if served else old_sizes
    return tuple(
        ClassScore(
            name=name,
            size=int(sizes[i]),
            precision=hits[i] / called[i] if called[i] else None,
            recall=hits[i] / sizes[i],
            f1=2 * hits[i] / (sizes[i] + called[i]),
            served_recall=old_hits[i] / old_sizes[i] if old_sizes[i] else None,
        )
        for i, name in enumerate(classes.names)
        if sizes[i]
    )


def confusion(answers: Answers, classes: Classes) -> Confusion:
    names, width = classes.names, len(classes.names)
    codes, counts = np.unique(
        answers.actual.astype(np.int64) * width + answers.predicted, return_counts=True
    )
    cells = {divmod(c, width): n for c, n in zip(codes.tolist(), counts.tolist(), strict=True)}
    wrong = sorted((pair for pair in cells if pair[0] != pair[1]), key=lambda pair: -cells[pair])

    shown = sorted({number for pair in cells for number in pair})
    if not (complete := len(shown) <= _MAX_WHOLE_MATRIX):
        shown = list(dict.fromkeys(number for pair in wrong for number in pair))[:_EXCERPT]
    return Confusion(
        classes=tuple(names[number] for number in shown),
        counts=tuple(tuple(cells.get((row, column), 0) for column in shown) for row in shown),
        totals=tuple(classes.count(answers.actual)[shown].tolist()),
        complete=complete,
        commonest=tuple((names[a], names[p], cells[a, p]) for a, p in wrong[:_COMMONEST]),
    )


def curves_class(classes: Classes) -> str | None:
    return classes.names[classes.ranked[0]] if len(classes.ranked) == 1 else None


def curves(answers: Answers, classes: Classes) -> Curves:
    if curves_class(classes) is None:
        calibration = _calibration(answers.confidence, answers.correct)
    else:
        calibration = _calibration(answers.ranked[:, 0], answers.actual == classes.ranked[0])
    each = [_true_positive_rates(*ranking) for ranking in answers.rankings(classes)]
    if not each:
        return Curves(calibration=calibration)
    points = np.column_stack([_FALSE_POSITIVE_RATES, np.mean(each, axis=0)]).round(5)
    ranking = answers.positive_ranking(classes)
    return Curves(
        roc=((0, 0), *map(tuple, points.tolist())),
        calibration=calibration,
        precision_recall=precision_recall.curve(*ranking) if ranking else (),
    )


def operating_points(answers: Answers, classes: Classes) -> tuple[OperatingPoint, ...]:
    if not (ranking := answers.positive_ranking(classes)):
        return ()
    return precision_recall.table(*ranking, answers.predicted == classes.positive)


def _true_positive_rates(scores: Floats, is_class: npt.NDArray[np.bool_]) -> Floats:
    # TFX has loaded scikit-learn by now, but `predict` would wait for it.
    from sklearn.metrics import roc_curve

    false, true, _ = roc_curve(is_class, scores)
    return np.interp(_FALSE_POSITIVE_RATES, false, true)


def _calibration(
    probabilities: Floats, came_true: npt.NDArray[np.bool_]
) -> tuple[tuple[float, float, int], ...]:
    from sklearn.calibration import calibration_curve

    seen, said = calibration_curve(came_true, probabilities.clip(0, 1), n_bins=len(_TENTHS) + 1)
    _, sizes = np.unique(_TENTHS.searchsorted(probabilities), return_counts=True)
    return tuple(zip(said.tolist(), seen.tolist(), sizes.tolist(), strict=True))
