"""Watching a classifier.

Without labels its quality is estimated as in NannyML's confidence-based performance estimation:
calibrated probabilities say how likely each label is. Here labels are drawn with those chances,
so that the gate's own formulas give every metric.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.columns import values
from tidegate.components.monitoring import histograms
from tidegate.components.tables.inference import labels as spellings
from tidegate.records.dataset import Dataset
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Calibration, Histogram, Reference
from tidegate.targets.classification import Answers, Classes, Floats, Scores, curves_class
from tidegate.wording import percent, quote

# Where one class is rare, a model can lose all its skill and keep its accuracy.
ALSO_COMPARED = ("auc",)
ESTIMATED = ("accuracy", "auc")


def predictions_at_release(answers: Answers, labels: Classes) -> Histogram:
    if labels.binary:
        return histograms.by_tenths(answers.ranked[:, 0])
    return histograms.counted(answers.predicted, range(1, labels.width))


def calibration(answers: Answers, labels: Classes) -> Calibration:
    """Isotonic regression, with each step drawn in to a point at its centre.

    The steps themselves would tie the answers on each, and so change how they rank.
    """
    from sklearn.isotonic import IsotonicRegression

    said, came_true = answers.confidence, answers.correct
    if labels.binary:
        said, came_true = answers.ranked[:, 0], answers.actual == labels.ranked[0]
    said = said.astype(float)
    seen, step = np.unique(IsotonicRegression().fit_transform(said, came_true), return_inverse=True)
    centres = np.bincount(step, said) / np.bincount(step)
    about = curves_class(labels) if labels.binary else None
    return Calibration(about=about, said=centres.tolist(), seen=seen.tolist())


def as_known(labels: pa.Array, manifest: Manifest) -> pa.Array:
    return values.each(labels, functools.partial(_class, manifest.classes), pa.string())


def _class(classes: tuple[str, ...], spelling: str) -> str:
    if spelling in classes:
        return spelling
    return spellings.classes(dict.fromkeys(classes, 1), [spelling])[spelling]


def labels_of(dataset: Dataset, manifest: Manifest) -> Classes:
    """Ranks only classes that the model knows, or one row of another would halve its AUC."""
    found = dataset.counts["eval"]
    known = {name: found[name] for name in manifest.classes if name in found}
    whole = Classes.of(found, manifest.positive, manifest.classes)
    if not known:
        return dataclasses.replace(whole, ranked=())
    ranked = Classes.of(known, manifest.positive, manifest.classes).ranked
    return dataclasses.replace(whole, ranked=ranked)


def summed_up(scores: Scores, manifest: Manifest, release: Reference) -> npt.NDArray[Any]:
    if (about := _about(release)) is None:
        return scores.predicted
    return scores.probabilities[:, manifest.classes.index(about)]


def change(now: Histogram, manifest: Manifest, release: Reference) -> str:
    assert release.predictions
    if (about := _about(release)) is not None:
        was = release.predictions.mean
        if abs(now.mean - was) < 0.02:
            return f"the probability of {quote(about)} keeps its mean, but is spread otherwise"
        return f"the mean probability of {quote(about)} is {now.mean:.2f}, where it was {was:.2f}"
    old, new = (np.divide(side.counts, sum(side.counts)) for side in (release.predictions, now))
    moved = np.abs(new - old)[: len(manifest.classes)].argmax()
    name = quote(manifest.classes[moved])
    return f"{name} is given to {percent(new[moved])} of rows, where it was {percent(old[moved])}"


def labels_to_draw(manifest: Manifest, draws: int) -> Classes:
    each = dict.fromkeys(manifest.classes, draws // len(manifest.classes) + 1)
    return Classes.of(each, manifest.positive, manifest.classes)


def drawn(
    scores: Scores, manifest: Manifest, release: Reference, random: np.random.Generator
) -> npt.NDArray[Any]:
    chances = _calibrated(scores, manifest, release).cumsum(axis=1)[:, :-1]
    chosen = (chances <= random.random((len(chances), 1))).sum(axis=1)
    return np.array([name.encode() for name in manifest.classes], object)[chosen]


def _calibrated(scores: Scores, manifest: Manifest, release: Reference) -> Floats:
    """One class gets the chance that the release showed, and the others share what is left."""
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


def _about(release: Reference) -> str | None:
    return release.calibration.about if release.calibration else None
