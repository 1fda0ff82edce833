"""Looks at a bounded sample of today's rows, for what no column's statistics can show."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from sklearn.metrics import roc_auc_score

from tidegate.checks import served_sample
from tidegate.checks.faults.labels import ClassAuc, Sampled
from tidegate.components.tables.inference import leaks
from tidegate.dataset.stored import StoredSplit, Values, distinct
from tidegate.records.base import DamagedError
from tidegate.records.dataset import Dataset, Split
from tidegate.records.manifest import Manifest
from tidegate.targets import regression, target_of
from tidegate.targets.classification import Answers, Classes

# A cut by date puts the newest rows in eval, so a fault that began this week shows only there.
_SPLITS: tuple[Split, ...] = ("train", "eval")
_MOST_ROWS, _MOST_FILES = 5000, 200


def look(examples: str, served: str) -> Sampled:
    """`served` is the served model's folder, which is empty on a first run."""
    dataset, manifest = Dataset.load(examples), None
    telling: dict[str, float] = {}
    leaking: dict[str, None] = {}
    most_telling: dict[Split, float] = {}
    for split, name, leak in () if dataset.has_images else _leaks(dataset, examples):
        telling[name] = max(leak.strength, telling.get(name, 0))
        most_telling[split] = max(leak.strength, most_telling.get(split, 0))
        leaking |= {name: None} if leak.gives_away else {}

    # A damaged version is the gate's to report.
    with contextlib.suppress(DamagedError):
        manifest = Manifest.find(served)
    if manifest is None:
        return Sampled(telling, tuple(leaking))
    splits, most = (_SPLITS[1:], _MOST_FILES) if dataset.has_images else (_SPLITS, _MOST_ROWS)
    classes, answers = served_sample.answer_sample(served, examples, splits, most)
    if not target_of(dataset).has_classes:
        halves = {split: list(_high_and_low(answered)) for split, answered in answers.items()}
        usual = _auc_of(manifest.metrics.get("r2"))
        return Sampled(telling, tuple(leaking), halves, usual, most_telling, is_quantity=True)
    scores = {split: list(_scores(classes, answered)) for split, answered in answers.items()}
    return Sampled(telling, tuple(leaking), scores, manifest.metrics.get("auc"), most_telling)


def _leaks(dataset: Dataset, examples: str) -> Iterator[tuple[Split, str, leaks.Leak]]:
    names = [column.name for column in dataset.columns]
    for split in filter(dataset.size, _SPLITS):
        rows = StoredSplit(dataset, tuple(dataset.shards(examples, split)))
        batches = list(rows.sample([dataset.label, *names], 1, _MOST_ROWS))
        label = np.concatenate([batch[dataset.label] for batch in batches])
        has_classes = target_of(dataset).has_classes
        label = distinct(label)[1].astype(np.int64) if has_classes else label.astype(float)
        for name in names:
            values = np.concatenate([batch[name] for batch in batches])
            yield split, name, leaks.measure(_with_nulls(values), label)


def _with_nulls(values: Values) -> pa.Array:
    return pa.array(values, mask=values == b"" if values.dtype == object else np.isnan(values))


def _high_and_low(answers: regression.Answers) -> Iterator[ClassAuc]:
    """A quantity is judged as two classes, whose AUC no outlier and no change of unit can move."""
    is_high = answers.actual > answers.actual.mean()
    if (size := int(is_high.sum())) and (rest := int((~is_high).sum())):
        yield ClassAuc("high", float(roc_auc_score(is_high, answers.predicted)), size, rest)


def _auc_of(r2: float | None) -> float | None:
    """What that AUC is if predictions and actual values are jointly normal."""
    return None if r2 is None else 0.5 + 2 / math.pi * math.asin(math.sqrt(max(r2, 0) / 2))


def _scores(classes: Classes, answers: Answers) -> Iterator[ClassAuc]:
    for column, number in enumerate(classes.ranked):
        is_class = answers.actual == number
        size, rest = int(is_class.sum()), int((~is_class).sum())
        if size and rest:
            auc = roc_auc_score(is_class, answers.ranked[:, column])
            yield ClassAuc(classes.names[number], float(auc), size, rest)
