"""The target of a model that names one of several classes. Its label is read as a category.

Without labels, `monitor` estimates quality as in NannyML's confidence-based performance estimation:
calibrated probabilities say how likely each label is. Here labels are drawn with those chances,
so that the gate's own formulas give every metric.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from tidegate.config import Data, Train
from tidegate.errors import InputError
from tidegate.records.dataset import Column, Dataset, Spread
from tidegate.records.manifest import COSTS, COSTS_KNOWN, LABEL, PROBABILITIES, Manifest
from tidegate.records.monitoring import Histogram, Reference
from tidegate.targets.answers import Array, Floats
from tidegate.targets.base import Leak, Target
from tidegate.targets.classification import labels
from tidegate.targets.classification.answers import CostedScores, Scores
from tidegate.targets.classification.evaluation import ClassLabels
from tidegate.targets.leaks import class_leak
from tidegate.wording import percent, quote, some

if TYPE_CHECKING:
    from tidegate.targets.graph import Head

_MOST_LISTED_CLASSES = 20


class Classification(Target):
    task = "classification"
    noun = "a class"
    has_classes = True
    outputs = (LABEL, PROBABILITIES)
    report_sections: ClassVar = {"errors": "Errors", "thresholds": "Thresholds", "slices": "Slices"}
    slice_figures = ("recall", "precision", "selected")
    # Where one class is rare, a model can lose all its skill and keep its accuracy.
    estimated = ("accuracy", "auc")

    def column(self, name: str, data: Data) -> Column:
        kept = data.label_not_missing
        return Column(name=name, type="category", not_missing=kept, is_fixed=kept is not None)

    def spellings(self, label: pa.Array) -> pa.Array:
        return label

    def stored(self, label: pa.Array, class_of: Mapping[str, str]) -> pa.Array:
        return labels.respelt(label, class_of.__getitem__)

    def as_known(self, label: pa.Array, manifest: Manifest) -> pa.Array:
        return labels.respelt(label, lambda each: labels.known_class(each, manifest.classes))

    def refuse_unlearnable(self, place: str, counts: Counter[str], spread: Spread | None) -> None:
        if len(counts) == 1:
            raise InputError(
                f"{place}: every row has the class {some(counts)}.\n"
                "Add rows of another class, or correct data.label."
            )
        labels.refuse_too_many(place, counts, counts.total())

    def notes(self, data: Data, counts: Counter[str], spread: Spread | None) -> Iterator[str]:
        if "task" not in data.model_fields_set and labels.are_many_numbers(counts):
            yield (
                f"The {len(counts):,} numbers in {quote(data.label or '')} are taken for classes. "
                "To predict a number, set data.task: regression."
            )

    def strata(self, label: Array) -> Array:
        return label

    def leaks(self, columns: Mapping[str, pa.Array], label: Array) -> dict[str, Leak]:
        numbers: dict[Any, int] = {}
        classes = np.array([numbers.setdefault(each, len(numbers)) for each in label], np.int64)
        return {name: class_leak(column, classes) for name, column in columns.items()}

    def usual_auc(self, released: Mapping[str, float]) -> float | None:
        return released.get("auc")

    def head(self, dataset: Dataset, train: Train, classes: tuple[str, ...]) -> "Head":
        from tidegate.targets.classification.graph import ClassificationHead

        return ClassificationHead(dataset, train, classes)

    def read_scores(self, outputs: Mapping[str, Array], manifest: Manifest) -> Scores:
        index = {name.encode(): i for i, name in enumerate(manifest.classes)}
        predicted = np.array([index[label] for label in outputs[LABEL]], np.intp)
        if manifest.costs:
            costs = outputs[COSTS], outputs[COSTS_KNOWN]
            return CostedScores(predicted, outputs[PROBABILITIES], *costs)
        return Scores(predicted, outputs[PROBABILITIES])

    def prediction_columns(self, scores: Scores, manifest: Manifest) -> dict[str, Array]:
        listed = manifest.classes if len(manifest.classes) <= _MOST_LISTED_CLASSES else ()
        return {
            "prediction": np.array(manifest.classes, object)[scores.predicted],
            "confidence": scores.probabilities[np.arange(len(scores.predicted)), scores.predicted],
            **{f"probability_{name}": scores.probabilities[:, i] for i, name in enumerate(listed)},
            **_expected_costs(scores, manifest),
        }

    def explained(self, scores: Scores, manifest: Manifest) -> dict[str, Array]:
        """Of two classes, one's probability tells the other's."""
        classes = manifest.classes
        names = (manifest.positive or classes[-1],) if len(classes) == 2 else classes
        return {name: scores.probabilities[:, classes.index(name)] for name in names}

    def thresholds(self, scores: Scores, manifest: Manifest) -> Array:
        if not isinstance(scores, CostedScores) or len(manifest.classes) > 2:
            return super().thresholds(scores, manifest)
        false_positive, both = scores.costs[:, 0], scores.costs.sum(axis=1, dtype=float)
        return np.divide(false_positive, both, out=np.ones_like(both), where=both > 0)

    def directions(self, scores: Scores, manifest: Manifest) -> Array:
        if len(manifest.classes) > 2:
            return np.ones(len(scores.predicted))
        (about,) = self.explained(scores, manifest)
        return np.where(scores.predicted == manifest.classes.index(about), 1, -1)

    def refuse_undecided(self, scores: Scores, manifest: Manifest, names: pa.Array) -> None:
        if isinstance(scores, CostedScores) and not scores.costs_known.all():
            row = names[int(scores.costs_known.argmin())]
            texts = [cost for cost in (manifest.costs or {}).values() if isinstance(cost, str)]
            raise InputError(
                f"The row {quote(str(row))} cannot be decided, since its cost, "
                f"{' or '.join(texts)}, is negative or missing.\n"
                "Correct such rows, or leave them out. Nothing was written."
            )

    def smoke_test_fault(
        self, plain: Mapping[str, Any], serialized: Mapping[str, Any], manifest: Manifest
    ) -> str | None:
        probabilities = plain[PROBABILITIES]
        if plain[LABEL] not in manifest.classes or len(probabilities) != len(manifest.classes):
            return f"The export's answer is not about its classes: {plain}"
        if not math.isclose(sum(probabilities), 1, abs_tol=1e-3):
            return f"The export's probabilities do not add up to 1: {plain}"
        if not np.allclose(probabilities, serialized[PROBABILITIES], atol=1e-4):
            return f"The export's signatures disagree: {plain} and {serialized}"
        return None

    def why_incomparable(self, dataset: Dataset, served: Manifest) -> str | None:
        present = [name for name, count in dataset.counts["eval"].items() if count]
        if set(present) & set(served.classes):
            return None
        return f"it knows none of today's classes ({some(present)}), only {some(served.classes)}"

    def labels_of(
        self, dataset: Dataset, candidate: Manifest, served: Manifest | None
    ) -> ClassLabels:
        others = served.classes if served else ()
        found = ClassLabels.of(dataset.counts["eval"], dataset.positive, candidate.classes, others)
        return dataclasses.replace(found, has_costs=bool(candidate.costs))

    def monitored_labels(self, dataset: Dataset, manifest: Manifest) -> ClassLabels:
        """Ranks only classes that the model knows, or one row of another would halve its AUC."""
        found = dataset.counts["eval"]
        known = {name: found[name] for name in manifest.classes if name in found}
        whole = ClassLabels.of(found, manifest.positive, manifest.classes)
        ranked = ClassLabels.of(known, manifest.positive, manifest.classes).ranked if known else ()
        if len(manifest.classes) == 2:  # As at release, even where no row has that class.
            ranked = (manifest.classes.index(manifest.positive or manifest.classes[-1]),)
        return dataclasses.replace(whole, ranked=ranked, has_costs=bool(manifest.costs))

    def scalar_predictions(self, scores: Scores, manifest: Manifest, release: Reference) -> Array:
        if (about := _calibrated_class(release)) is None:
            return scores.predicted
        return scores.probabilities[:, manifest.classes.index(about)]

    def describe_drift(self, now: Histogram, manifest: Manifest, release: Reference) -> str:
        assert release.predictions
        if (about := _calibrated_class(release)) is not None:
            name, was = quote(about), release.predictions.mean
            if abs(now.mean - was) < 0.02:
                return f"the probability of {name} keeps its mean, but is spread otherwise"
            return f"the mean probability of {name} is {now.mean:.2f}, where it was {was:.2f}"
        old, new = (np.divide(side.counts, sum(side.counts)) for side in (release.predictions, now))
        moved = np.abs(new - old)[: len(manifest.classes)].argmax()
        return (
            f"{quote(manifest.classes[moved])} is given to {percent(new[moved])} of rows, "
            f"where it was {percent(old[moved])}"
        )

    def sampling_labels(self, manifest: Manifest, draws: int) -> ClassLabels:
        each = dict.fromkeys(manifest.classes, draws // len(manifest.classes) + 1)
        return ClassLabels.of(each, manifest.positive, manifest.classes)

    def sample_labels(
        self, scores: Scores, manifest: Manifest, release: Reference, random: np.random.Generator
    ) -> Array:
        chances = _calibrated(scores, manifest, release).cumsum(axis=1)[:, :-1]
        chosen = (chances <= random.random((len(chances), 1))).sum(axis=1)
        return np.array([name.encode() for name in manifest.classes], object)[chosen]


def _expected_costs(scores: Scores, manifest: Manifest) -> dict[str, Array]:
    """That of each row's decision, which is the lesser of the two."""
    if not isinstance(scores, CostedScores):
        return {}
    chance = scores.probabilities[:, manifest.classes.index(manifest.positive or "")]
    return {"expected_cost": (scores.costs * np.column_stack([1 - chance, chance])).min(axis=1)}


def _calibrated(scores: Scores, manifest: Manifest, release: Reference) -> Floats:
    """Calibrates one class's probability as at release. The other classes share the rest."""
    given = np.nan_to_num(scores.probabilities.astype(float)).clip(1e-12)
    if (curve := release.calibration) is None:
        return given
    own = scores.predicted if curve.about is None else manifest.classes.index(curve.about)
    rows = np.arange(len(given))
    chance = np.interp(given[rows, own], curve.said, curve.seen)
    given[rows, own] = 0
    given *= ((1 - chance) / given.sum(axis=1))[:, None]
    given[rows, own] = chance
    return given


def _calibrated_class(release: Reference) -> str | None:
    """The class whose probability sums up an answer, where there are two."""
    return release.calibration.about if release.calibration else None
