"""Looks at a bounded sample of today's rows, for what no column's statistics can show."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import roc_auc_score

from tidegate import scoring
from tidegate.checks.faults.labels import ClassAuc, Sampled
from tidegate.columns.values import Values
from tidegate.dataset.stored import StoredSplit
from tidegate.records.base import DamagedError
from tidegate.records.dataset import Dataset, Split
from tidegate.records.manifest import Manifest
from tidegate.scoring import CannotScoreError, Scorer
from tidegate.targets import target_of
from tidegate.targets.answers import Answers, Labels
from tidegate.targets.base import Leak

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
    labels, answers = answer_sample(served, examples, splits, most)
    target = target_of(dataset)
    aucs = {split: list(_aucs(labels, answered)) for split, answered in answers.items()}
    usual = target.usual_auc(manifest.metrics)
    return Sampled(telling, tuple(leaking), aucs, usual, most_telling, not target.has_classes)


def _leaks(dataset: Dataset, examples: str) -> Iterator[tuple[Split, str, Leak]]:
    names = [column.name for column in dataset.columns]
    for split in filter(dataset.size, _SPLITS):
        rows = StoredSplit.of(examples, split)
        batches = list(rows.sample([dataset.label, *names], 1, _MOST_ROWS))
        label = np.concatenate([batch[dataset.label] for batch in batches])
        columns = {n: _with_nulls(np.concatenate([batch[n] for batch in batches])) for n in names}
        for name, leak in target_of(dataset).leaks(columns, label).items():
            yield split, name, leak


def _with_nulls(values: Values) -> pa.Array:
    return pa.array(values, mask=values == b"" if values.dtype == object else np.isnan(values))


def _aucs(labels: Labels, answers: Answers) -> Iterator[ClassAuc]:
    for name, scores, is_in in labels.rankings(answers):
        auc = float(roc_auc_score(is_in, scores))
        yield ClassAuc(name, auc, int(is_in.sum()), int((~is_in).sum()))


def answer_sample(
    folder: str, examples: str, splits: Sequence[Split], most: int
) -> tuple[Any, dict[Split, Any]]:
    """The target's `Labels`, and the served model's `Answers` to at most `most` rows a split.

    A split that the model cannot score is left out, and the gate will say why. With none left,
    there are no labels either.
    """
    dataset, labels, answers = Dataset.load(examples), None, {}
    with suppress(CannotScoreError), scoring.blaming_the_export(), closing(Scorer(folder)) as model:
        labels = _labels(dataset, splits, most, model.manifest)
        for name in splits:
            split = StoredSplit.of(examples, name)
            # Only eval carries columns that no feature reads. To look for one elsewhere would
            # read the whole split.
            searched = split if name == "eval" else StoredSplit(dataset, ())
            with suppress(CannotScoreError), scoring.blaming_the_export():
                feeds = scoring.feeds_of(model, searched)
                wanted, parts = {dataset.label, *(feed.source for feed in feeds)}, []
                for batch in split.sample(wanted, labels.width, most):
                    scores = model.score(scoring.converted(feeds, batch))
                    parts.append(labels.mark(scores, batch[dataset.label], model.manifest))
                if parts:
                    answers[name] = parts[0].join(parts)
    return (labels if answers else None), answers


def _labels(dataset: Dataset, splits: Sequence[Split], most: int, manifest: Manifest) -> Any:
    """As for an eval split of the sample's size, with the classes of all the splits."""
    counts = sum((Counter(dataset.counts.get(split, {})) for split in splits), Counter[str]())
    share = min(1, most / max(1, counts.total()))
    sampled = {name: math.ceil(share * count) for name, count in counts.items()}
    as_eval = dataset.model_copy(update={"counts": {"eval": sampled}})
    return target_of(dataset).labels_of(as_eval, manifest, None)
