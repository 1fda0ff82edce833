"""Looks at a bounded sample of today's rows, for what no column's statistics can show."""

import contextlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from sklearn.metrics import roc_auc_score

from tidegate.components.data_checks.faults.labels import ClassAuc, Sampled
from tidegate.components.gate import sampling
from tidegate.components.gate.rows import EvalSplit, Values, distinct
from tidegate.components.tables.inference import leaks
from tidegate.records.base import DamagedError
from tidegate.records.dataset import Dataset, Split
from tidegate.records.manifest import Manifest
from tidegate.seams.data_kinds import DATA_KINDS
from tidegate.targets.classification import Answers, Classes

# A cut by date puts the newest rows in eval, so a fault that began this week shows only there.
_SPLITS: tuple[Split, ...] = ("train", "eval")
_MOST_ROWS, _MOST_FILES = 5000, 200


def look(examples: str, served: str) -> Sampled:
    """`served` is the served model's folder, which is empty on a first run."""
    dataset, manifest = Dataset.load(examples), None
    kind = DATA_KINDS[dataset.kind]
    telling: dict[str, float] = {}
    leaking: dict[str, None] = {}
    most_telling: dict[Split, float] = {}
    for split, name, leak in _leaks(dataset, examples) if kind.has_features else ():
        telling[name] = max(leak.strength, telling.get(name, 0))
        most_telling[split] = max(leak.strength, most_telling.get(split, 0))
        leaking |= {name: None} if leak.gives_away else {}

    # A damaged version is the gate's to report.
    with contextlib.suppress(DamagedError):
        manifest = Manifest.find(served)
    if manifest is None:
        return Sampled(telling, tuple(leaking))
    splits, most = (_SPLITS[1:], _MOST_FILES) if kind.payload else (_SPLITS, _MOST_ROWS)
    classes, answers = sampling.answer_sample(served, examples, splits, most)
    scores = {split: list(_scores(classes, answered)) for split, answered in answers.items()}
    return Sampled(telling, tuple(leaking), scores, manifest.metrics.get("auc"), most_telling)


def _leaks(dataset: Dataset, examples: str) -> Iterator[tuple[Split, str, leaks.Leak]]:
    names = [column.name for column in dataset.columns]
    for split in filter(dataset.size, _SPLITS):
        rows = EvalSplit(dataset, tuple(dataset.shards(examples, split)))
        batches = list(sampling.sample(rows, [dataset.label, *names], 1, _MOST_ROWS))
        _, classes = distinct(np.concatenate([batch[dataset.label] for batch in batches]))
        for name in names:
            values = np.concatenate([batch[name] for batch in batches])
            yield split, name, leaks.measure(_with_nulls(values), classes.astype(np.int64))


def _with_nulls(values: Values) -> pa.Array:
    return pa.array(values, mask=values == b"" if values.dtype == object else np.isnan(values))


def _scores(classes: Classes, answers: Answers) -> Iterator[ClassAuc]:
    for column, number in enumerate(classes.ranked):
        is_class = answers.actual == number
        size, rest = int(is_class.sum()), int((~is_class).sum())
        if size and rest:
            auc = roc_auc_score(is_class, answers.ranked[:, column])
            yield ClassAuc(classes.names[number], float(auc), size, rest)
